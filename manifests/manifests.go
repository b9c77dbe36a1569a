// Package manifests holds the objects that ship in the binary.
package manifests

import (
	"bytes"
	"embed"
	"net/netip"
	"testing/fstest"
	"text/template"

	"github.com/lite/lite/pkg/config"
)

//go:embed node/*.yaml
var files embed.FS

// Bundled returns the named files of the folder node, filled in. The server inside lite that answers for DNS is at dns.
func Bundled(names []string, cfg config.Config, dns netip.AddrPort) (fstest.MapFS, error) {
	values := struct {
		DNSAddress, Address netip.Addr
		DNSPort             uint16
	}{cfg.DNSAddress(), dns.Addr(), dns.Port()}
	bundled := fstest.MapFS{}
	for _, name := range names {
		t, err := template.ParseFS(files, "node/"+name)
		if err != nil {
			return nil, err
		}
		var text bytes.Buffer
		if err := t.Execute(&text, values); err != nil {
			return nil, err
		}
		bundled[name] = &fstest.MapFile{Data: text.Bytes()}
	}
	return bundled, nil
}
