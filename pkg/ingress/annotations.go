package ingress

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
)

const (
	httpsOnlyAnnotation = "lite.internal/https-only"
	allowAnnotation     = "lite.internal/allow-source-ranges"
	nginx, traefik      = "nginx.ingress.kubernetes.io/", "traefik.ingress.kubernetes.io/"
)

var (
	// ofAController matches the part before the slash, and protects the part after it.
	ofAController = regexp.MustCompile(`(^|\.)ingress\.kubernetes\.io$|nginx|traefik|haproxy|konghq`)
	// A snippet, a middleware, a plugin and TLS options can each be a protection, and lite cannot tell.
	protects = regexp.MustCompile(`auth|(white|allow|black|deny)-?list|jwt|oidc|snippet|middleware|plugins|tls\.options|modsecurity`)
	// surelyProtects holds whoever the annotation is for, so also for a controller that lite has not heard of, and for a misspelling.
	surelyProtects = regexp.MustCompile(`source-?range|^allow-source|^auth-(type|url|secret|tls)`)
)

// Options are what an Ingress's annotations ask for.
type Options struct {
	// HTTPSOnly redirects the other requests.
	HTTPSOnly bool
	// Allowed, if set, are the only clients.
	Allowed []netip.Prefix
	// Refused means that it asks for a protection which lite cannot give. Its paths stay, so that no other rule serves them.
	Refused bool

	protocol Protocol
	// redirectsTLSHosts is HTTPSOnly for the hosts that have a certificate.
	redirectsTLSHosts bool
}

func (o Options) isGuarded() bool { return o.Refused || o.Allowed != nil }

func (p *Plan) readAnnotations(i *networkingv1.Ingress) (o Options) {
	o.redirectsTLSHosts = classOf(i) == "nginx"
	refuse := func(why string) {
		o.Refused = true
		p.find(i, ReasonRefused, "it is not served, as "+why)
	}
	for _, key := range slices.Sorted(maps.Keys(i.Annotations)) {
		value := strings.TrimSpace(i.Annotations[key])
		owner, name, _ := strings.Cut(key, "/")
		switch {
		case slices.Contains([]string{allowAnnotation, nginx + "whitelist-source-range", nginx + "allowlist-source-range"}, key):
			ranges, err := parseRanges(value)
			if err != nil {
				refuse(key + " " + err.Error())
			} else if o.Allowed != nil && !slices.Equal(o.Allowed, ranges) {
				refuse(key + " differs from its other list of clients: keep one")
			}
			o.Allowed = ranges
		case key == httpsOnlyAnnotation || key == nginx+"force-ssl-redirect" || key == traefik+"router.tls":
			o.HTTPSOnly = o.HTTPSOnly || value != "false"
		case key == traefik+"router.entrypoints" && value == "websecure":
			o.HTTPSOnly = true
		case key == traefik+"router.entrypoints" && slices.Contains(strings.Split(strings.ReplaceAll(value, " ", ""), ","), "web"):
		case key == nginx+"ssl-redirect":
			o.redirectsTLSHosts = value != "false"
		case key == nginx+"backend-protocol" && protocols[strings.ToLower(value)] != "":
			o.protocol = protocols[strings.ToLower(value)]
		case surelyProtects.MatchString(name) && value != "" && !ofAController.MatchString(owner):
			refuse(key + " asks for a protection that lite does not know: remove it or, to limit the clients, use " + allowAnnotation)
		case !ofAController.MatchString(owner):
		// Another entry point may be one that only a private network reaches.
		case protects.MatchString(name) && value != "false" && value != "" || key == traefik+"router.entrypoints":
			refuse(key + " may ask for a protection that lite cannot give: remove it, or install the controller that it is for")
		default:
			p.find(i, ReasonIgnored, "lite ignores the annotation "+key)
		}
	}
	return o
}

// parseRanges also takes single addresses.
func parseRanges(list string) (ranges []netip.Prefix, err error) {
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		prefix, err := netip.ParsePrefix(item)
		if address, failure := netip.ParseAddr(item); failure == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("has %q, which is no range such as 192.168.1.0/24: correct it", item)
		}
		ranges = append(ranges, prefix)
	}
	return ranges, nil
}
