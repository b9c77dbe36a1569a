package dns

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const (
	forwardTimeout = 2 * time.Second
	silentFor      = time.Minute
	maxForwards    = 256
)

// silence names the upstreams that have not answered. They are asked last for a while, so that they do not hold up every question.
type silence struct {
	servers []netip.AddrPort
	at      time.Time
}

func (s *Server) forward(request *dns.Msg, network string) *dns.Msg {
	servers := s.Site.serversFor(strings.ToLower(request.Question[0].Name))
	if servers == nil {
		servers = s.Upstreams()
	}
	key := keyOf(request, servers)
	reply := s.cache.get(key)
	if reply == nil {
		reply = s.ask(key.request(), network, servers)
		s.cache.put(key, reply)
	}
	// Some clients check the case that they sent.
	reply.Id, reply.Question = request.Id, request.Question
	return reply
}

// ask leaves the reply's EDNS record out, as that is for one hop only.
func (s *Server) ask(request *dns.Msg, network string, servers []netip.AddrPort) *dns.Msg {
	failure := new(dns.Msg).SetRcode(request, dns.RcodeServerFailure)
	failure.RecursionAvailable = true
	// This also ends a loop through a resolver that asks the cluster in turn.
	select {
	case s.forwards <- struct{}{}:
		defer func() { <-s.forwards }()
	default:
		return failure
	}
	client := dns.Client{Net: network, Timeout: forwardTimeout}
	var silent []netip.AddrPort
	if last := s.silent.Load(); last != nil && time.Since(last.at) < silentFor {
		isSilent := func(server netip.AddrPort) bool { return slices.Contains(last.servers, server) }
		servers = slices.Concat(slices.DeleteFunc(slices.Clone(servers), isSilent),
			slices.DeleteFunc(slices.Clone(servers), func(server netip.AddrPort) bool { return !isSilent(server) }))
	}
	for _, server := range servers {
		reply, _, err := client.Exchange(request, server.String())
		if err != nil {
			silent = append(silent, server)
			s.silent.Store(&silence{slices.Clone(silent), time.Now()})
		} else if reply.Rcode != dns.RcodeServerFailure && reply.Rcode != dns.RcodeRefused {
			reply.Extra = slices.DeleteFunc(reply.Extra, func(r dns.RR) bool { return r.Header().Rrtype == dns.TypeOPT })
			return reply
		}
	}
	return failure
}
