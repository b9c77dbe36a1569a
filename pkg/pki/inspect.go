package pki

import (
	"crypto/x509"
	"fmt"
	"time"

	"github.com/lite/lite/pkg/ioerr"
)

// Certificate describes one certificate. Its JSON form is in the output of
// `lite certificate check` and `lite status`.
type Certificate struct {
	Name      string `json:"name"`
	File      string `json:"file"`
	Authority bool   `json:"authority"`
	Subject   string `json:"subject,omitempty"`
	// Expires is zero if the certificate never does, or cannot be read.
	Expires time.Time `json:"expires,omitzero"`
	Hosts   []string  `json:"hosts,omitempty"`
	// Problem says what is wrong, and what to do.
	Problem string `json:"problem,omitempty"`
}

// Inspect describes the authorities and then the leaves. It changes nothing.
func (f Files) Inspect(now time.Time) []Certificate {
	var all []Certificate
	signers := map[AuthorityFiles]authority{}
	for _, files := range f.authorities() {
		c := Certificate{Name: files.name(), File: files.Cert, Authority: true}
		if a, err := files.load(); err != nil {
			c.Problem = err.Error()
		} else {
			signers[files] = a
			c.describe(a.cert(), now, "lite cannot renew an authority of yours, so put a new certificate in "+files.Cert+" and restart lite")
		}
		all = append(all, c)
	}
	const remedy = "a running server reissues it by itself, and so does `lite certificate rotate`"
	for _, l := range f.leaves(nil) {
		c := Certificate{Name: l.name(), File: l.path}
		if cert, err := l.load(); ioerr.Unread(err) {
			c.Problem = "cannot read a certificate: " + ioerr.Explain(err).Error()
		} else if err != nil {
			c.Problem = fmt.Sprintf("%s cannot be read (%v): %s", l.path, err, remedy)
		} else {
			c.describe(cert, now, remedy)
			if signer, ok := signers[l.signer]; ok && c.Problem == "" && signer.vouches(cert) != nil {
				c.Problem = fmt.Sprintf("%s is not from the authority in %s: %s", c.Name, l.signer.Cert, remedy)
			}
		}
		all = append(all, c)
	}
	return all
}

func (c *Certificate) describe(cert *x509.Certificate, now time.Time, remedy string) {
	c.Subject, c.Hosts = cert.Subject.String(), hostsOf(cert)
	if !cert.NotAfter.Equal(noExpiry) {
		c.Expires = cert.NotAfter
	}
	switch date := cert.NotAfter.Format(time.DateOnly); {
	case now.Before(cert.NotBefore):
		c.Problem = fmt.Sprintf("%s is valid from %s, and the clock says %s: set the clock", c.Name, cert.NotBefore.Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	case now.After(cert.NotAfter):
		c.Problem = fmt.Sprintf("%s expired on %s: %s", c.Name, date, remedy)
	case now.Add(alarmWithin).After(cert.NotAfter):
		c.Problem = fmt.Sprintf("%s expires on %s: %s", c.Name, date, remedy)
	}
}

// Problems lists those of the certificates.
func Problems(all []Certificate) (problems []string) {
	for _, c := range all {
		if c.Problem != "" {
			problems = append(problems, c.Problem)
		}
	}
	return problems
}

// Nearest returns the certificate that expires first, if any does.
func Nearest(all []Certificate) (nearest Certificate, ok bool) {
	for _, c := range all {
		if !c.Expires.IsZero() && (!ok || c.Expires.Before(nearest.Expires)) {
			nearest, ok = c, true
		}
	}
	return nearest, ok
}
