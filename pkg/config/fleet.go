package config

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
)

// DefaultValues is read if it exists and no other file is named.
const DefaultValues = "/etc/lite/values.yaml"

// FeatureRollOn rolls the workloads that ask for it when their configuration or their images change.
const FeatureRollOn Feature = "roll-on"

// Fleet holds the settings of a device that pulls its manifests, and reports how it is.
type Fleet struct {
	Sources                     []Source
	PublicKeys                  []string
	PollInterval, HealthTimeout time.Duration
	ValuesFile, AgeKeyFile      string

	ReportURL, ReportURLFile string
	ReportInterval           time.Duration
}

func defaultFleet() Fleet {
	return Fleet{PollInterval: 5 * time.Minute, HealthTimeout: 10 * time.Minute, ReportInterval: 5 * time.Minute}
}

// AgeKeyFile is where the keys for SOPS are, if anywhere.
func (c Config) AgeKeyFile() string { return cmp.Or(c.Fleet.AgeKeyFile, c.DataDir.AgeKey()) }

// Source is an oci://, https:// or http:// URL, or the absolute path of a file.
type Source string

var secretsOfURL = regexp.MustCompile(`(://)[^/]*@|\?.*`)

// Name leaves out a URL's password and query.
func (s Source) Name() string {
	if !strings.Contains(string(s), "://") {
		return string(s)
	}
	return secretsOfURL.ReplaceAllString(string(s), "$1")
}

func fleetSettings() []Setting {
	sources := list("manifests-source",
		"oci:// or https:// `URL`, or file, of a bundle of manifests to pull; repeatable, and the later wins",
		manifestsSource, func(c *Config) *[]Source { return &c.Fleet.Sources })
	sources.hide = manifestsSource.hide
	return []Setting{
		sources,
		list("manifests-public-key", "`FILE` of a cosign public key, one of which must have signed each bundle; repeatable",
			pathOf[string](), func(c *Config) *[]string { return &c.Fleet.PublicKeys }),
		scalar("manifests-poll-interval", "`DURATION` between polls of each source, and of the images that workloads roll on",
			period(false), func(c *Config) *time.Duration { return &c.Fleet.PollInterval }),
		scalar("manifests-health-timeout", "`DURATION` in which a new bundle must become healthy, or lite goes back; 0 never goes back",
			period(true), func(c *Config) *time.Duration { return &c.Fleet.HealthTimeout }),
		scalar("manifests-values", "YAML `FILE` of this device's values, for manifests that take them (default: "+DefaultValues+")",
			orEmpty(pathOf[string]()), func(c *Config) *string { return &c.Fleet.ValuesFile }),
		scalar("sops-age-key-file", "`FILE` of the age keys for manifests that SOPS has encrypted (default: <data-dir>/pki/age.key)",
			orEmpty(pathOf[string]()), func(c *Config) *string { return &c.Fleet.AgeKeyFile }),
		scalar("report-url", "`URL` to post this device's status to, when it changes and as a heartbeat",
			secretly(orEmpty(reportURL)), func(c *Config) *string { return &c.Fleet.ReportURL }),
		fileFor("report-url", func(c *Config) *string { return &c.Fleet.ReportURLFile }),
		scalar("report-interval", "`DURATION` between heartbeats",
			period(false), func(c *Config) *time.Duration { return &c.Fleet.ReportInterval }),
	}
}

func isWebURL(s string) bool {
	u, err := url.Parse(s)
	return err == nil && u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http")
}

var manifestsSource = codec[Source]{
	parse: func(s, base string) (Source, error) {
		switch scheme, rest, isURL := strings.Cut(s, "://"); {
		case !isURL || scheme == "file":
			path, err := absolute(strings.TrimPrefix(s, "file://"), base)
			return Source(path), err
		case scheme == "oci":
			if _, err := reference.ParseDockerRef(rest); err != nil {
				return "", errors.New("is not a reference such as oci://registry.example.com/site:stable; " +
					"a password goes in registries.yaml")
			}
		case !isWebURL(s) || scheme != strings.ToLower(scheme):
			return "", errors.New("is neither an oci:// or https:// URL nor the path of a file")
		}
		return Source(s), nil
	},
	format: func(s Source) string { return string(s) },
	hide:   func(s string) string { return Source(s).Name() },
}

var reportURL = codec[string]{
	parse: func(s, _ string) (string, error) {
		if !isWebURL(s) {
			return "", errors.New("is not a URL such as https://example.com/ping/{name}")
		}
		return s, nil
	},
	format: same,
}

func (c Config) validateFleet(p *Problems) {
	f := c.Fleet
	for i, s := range f.Sources {
		if slices.ContainsFunc(f.Sources[:i], func(other Source) bool { return other.Name() == s.Name() }) {
			p.Errorf("manifests-source: %s is given twice: keep one", s.Name())
		} else if strings.HasPrefix(string(s), "http://") && len(f.PublicKeys) == 0 {
			p.Errorf("manifests-source: anyone on the way to %s could take over this device: use https://, or set manifests-public-key",
				s.Name())
		}
	}
	if len(f.Sources) > 0 && (c.Role == RoleAgent || c.Role == RoleAPI) {
		p.Warnf("manifests-source: has no effect in the role %s, which applies no manifests: set it on the servers that do", c.Role)
	}
	for _, named := range [][2]string{{"manifests-values", f.ValuesFile}, {"sops-age-key-file", f.AgeKeyFile}} {
		if _, err := os.Stat(named[1]); named[1] != "" && os.IsNotExist(err) {
			p.Warnf("%s: %s does not exist", named[0], named[1])
		}
	}
}
