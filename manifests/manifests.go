// Package manifests holds the objects that ship in the binary.
package manifests

import (
	"bytes"
	"embed"
	"net/netip"
	"strings"
	"testing/fstest"
	"text/template"

	"github.com/lite/lite/pkg/config"
)

// Each file is named after the part that it belongs to.
//
//go:embed node/*.yaml
var files embed.FS

// Bundled returns the objects of the parts that run. The server inside lite
// that answers for DNS is at dns.
func Bundled(cfg config.Config, dns netip.AddrPort) (fstest.MapFS, error) {
	templates, err := template.ParseFS(files, "node/*.yaml")
	if err != nil {
		return nil, err
	}
	values := struct {
		DNSAddress, Address netip.Addr
		DNSPort             uint16
	}{cfg.DNSAddress(), dns.Addr(), dns.Port()}
	bundled := fstest.MapFS{}
	for _, t := range templates.Templates() {
		if cfg.Runs(config.Part(strings.TrimSuffix(t.Name(), ".yaml"))) {
			var text bytes.Buffer
			if err := t.Execute(&text, values); err != nil {
				return nil, err
			}
			bundled[t.Name()] = &fstest.MapFile{Data: text.Bytes()}
		}
	}
	return bundled, nil
}
