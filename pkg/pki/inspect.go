package pki

import (
	"crypto/x509"
	"fmt"
	"time"

	"github.com/lite/lite/pkg/ioerr"
	"github.com/lite/lite/pkg/status"
)

// Inspect describes the authorities and then the leaves. It changes nothing.
func (f Files) Inspect(now time.Time) []status.Certificate {
	var all []status.Certificate
	signers := map[AuthorityFiles]authority{}
	for _, files := range f.authorities() {
		c := status.Certificate{Name: files.name(), File: files.Cert, Authority: true}
		if a, err := files.load(); err != nil {
			c.Problem = err.Error()
		} else {
			signers[files] = a
			describe(&c, a.cert(), now,
				"lite cannot renew an authority of yours, so put a new certificate in "+files.Cert+" and restart lite")
		}
		all = append(all, c)
	}
	const remedy = "a running server reissues it by itself, and so does `lite certificate rotate`"
	for _, l := range f.leaves(nil) {
		c := status.Certificate{Name: l.name(), File: l.path}
		if cert, err := l.load(); ioerr.Unread(err) {
			c.Problem = "cannot read a certificate: " + ioerr.Explain(err).Error()
		} else if err != nil {
			c.Problem = fmt.Sprintf("%s cannot be read (%v): %s", l.path, err, remedy)
		} else {
			describe(&c, cert, now, remedy)
			if signer, ok := signers[l.signer]; ok && c.Problem == "" && signer.vouches(cert) != nil {
				c.Problem = fmt.Sprintf("%s is not from the authority in %s: %s", c.Name, l.signer.Cert, remedy)
			}
		}
		all = append(all, c)
	}
	return all
}

func describe(c *status.Certificate, cert *x509.Certificate, now time.Time, remedy string) {
	c.Subject, c.Hosts = cert.Subject.String(), hostsOf(cert)
	if !cert.NotAfter.Equal(noExpiry) {
		c.Expires = cert.NotAfter
	}
	switch date := cert.NotAfter.Format(time.DateOnly); {
	case now.Before(cert.NotBefore):
		c.Problem = fmt.Sprintf("%s is valid from %s, and the clock says %s: set the clock", c.Name,
			cert.NotBefore.Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	case now.After(cert.NotAfter):
		c.Problem = fmt.Sprintf("%s expired on %s: %s", c.Name, date, remedy)
	case now.Add(alarmWithin).After(cert.NotAfter):
		c.Problem = fmt.Sprintf("%s expires on %s: %s", c.Name, date, remedy)
	}
}

// Problems lists those of the certificates.
func Problems(all []status.Certificate) (problems []string) {
	for _, c := range all {
		if c.Problem != "" {
			problems = append(problems, c.Problem)
		}
	}
	return problems
}
