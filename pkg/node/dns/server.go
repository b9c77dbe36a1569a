package dns

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
)

const (
	// Port is behind port 53 of the Service kube-dns. On the host, that one may be another resolver's.
	Port = 10053

	maxAliases = 8
	// udpSize passes any link unfragmented.
	udpSize = 1232
)

// Server answers over UDP and TCP.
type Server struct {
	Zone Zone
	// Upstreams returns the servers to forward to, as of now.
	Upstreams func() []netip.AddrPort
	// Searched returns the host's search domains, which pods inherit. It may be nil.
	Searched func() []string
	// MayForward says whether a client gets answers from outside the zone.
	MayForward func(client netip.Addr) bool

	// Site, if set, has names and zones beside the cluster's.
	Site *Site

	cache    answerCache
	forwards chan struct{}
	silent   atomic.Pointer[silence]
}

// Listen opens the ports, and returns a function that serves until its context ends.
func (s *Server) Listen(address netip.AddrPort) (func(context.Context) error, error) {
	packets, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
	if err != nil {
		return nil, err
	}
	streams, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return nil, errors.Join(err, packets.Close())
	}
	s.forwards = make(chan struct{}, maxForwards)
	return func(ctx context.Context) error {
		serving, ctx := errgroup.WithContext(ctx)
		context.AfterFunc(ctx, func() { _, _ = packets.Close(), streams.Close() })
		// The library's default would wake it every two seconds.
		serving.Go((&dns.Server{PacketConn: packets, Handler: s, UDPSize: dns.DefaultMsgSize, ReadTimeout: time.Hour}).ActivateAndServe)
		serving.Go((&dns.Server{Listener: streams, Handler: s}).ActivateAndServe)
		return serving.Wait()
	}, nil
}

// ServeDNS answers one request. The library has refused any that is not one question.
func (s *Server) ServeDNS(w dns.ResponseWriter, request *dns.Msg) {
	client, _ := netip.ParseAddrPort(w.RemoteAddr().String()) // a socket's always parses
	network := w.RemoteAddr().Network()
	reply := s.answer(request, network, s.MayForward(client.Addr().Unmap()), maxAliases)
	size := dns.MinMsgSize
	if offered := request.IsEdns0(); offered != nil {
		size = min(int(offered.UDPSize()), udpSize)
		if reply.IsEdns0() == nil {
			reply.SetEdns0(udpSize, offered.Do())
		}
	}
	if network == "tcp" {
		size = dns.MaxMsgSize
	}
	reply.Truncate(size)
	_ = w.WriteMsg(reply) // the client asks again
}

func (s *Server) answer(request *dns.Msg, network string, mayForward bool, aliases int) *dns.Msg {
	if len(request.Question) != 1 || request.Opcode != dns.OpcodeQuery {
		return new(dns.Msg).SetRcode(request, dns.RcodeFormatError)
	}
	question := request.Question[0]
	records, exists, ours := s.Zone.lookup(strings.ToLower(question.Name))
	switch {
	case !ours && mayForward:
		return s.elsewhere(request, network)
	case !ours:
		return new(dns.Msg).SetRcode(request, dns.RcodeRefused)
	}
	reply := new(dns.Msg).SetReply(request)
	reply.Authoritative, reply.RecursionAvailable = true, mayForward
	reply.Answer = slices.DeleteFunc(records, func(r dns.RR) bool {
		r.Header().Name = question.Name // some clients check the case that they sent
		kind := r.Header().Rrtype
		return kind != question.Qtype && kind != dns.TypeCNAME && question.Qtype != dns.TypeANY
	})
	// Most clients take the first.
	rand.Shuffle(len(reply.Answer), func(i, j int) { reply.Answer[i], reply.Answer[j] = reply.Answer[j], reply.Answer[i] })
	if len(reply.Answer) == 0 {
		reply.Ns = []dns.RR{s.Zone.authority()}
		if !exists {
			reply.Rcode = dns.RcodeNameError
		}
	} else if alias, ok := reply.Answer[0].(*dns.CNAME); ok && question.Qtype != dns.TypeCNAME && aliases > 0 {
		// A pod's resolver does not follow an alias by itself.
		further := new(dns.Msg).SetQuestion(alias.Target, question.Qtype).SetEdns0(udpSize, false)
		target := s.answer(further, network, mayForward, aliases-1)
		reply.Answer, reply.Truncated = append(reply.Answer, target.Answer...), target.Truncated
		// The code is that of the chain's end (RFC 6604). An alias alone would tell the client that there is no such host.
		if target.Rcode != dns.RcodeRefused {
			reply.Rcode, reply.Ns = target.Rcode, target.Ns
		}
	}
	return reply
}

// elsewhere answers for a name outside the zone. A resolver tries a Service's full name under each search domain first, and
// musl gives up at the first that fails. So such a name must not depend on the uplink.
func (s *Server) elsewhere(request *dns.Msg, network string) *dns.Msg {
	domain, extended := s.Zone.searchedUnder(strings.ToLower(request.Question[0].Name))
	if !extended {
		return s.onSite(request, network)
	}
	if s.Searched == nil || !slices.ContainsFunc(s.Searched(), func(searched string) bool {
		return dns.CanonicalName(searched) == domain
	}) {
		// It may be a name of another cluster's.
		if reply := s.forward(request, network); reply.Rcode != dns.RcodeServerFailure {
			return reply
		}
	}
	absent := new(dns.Msg).SetRcode(request, dns.RcodeNameError)
	absent.RecursionAvailable = true
	return absent
}

// onSite looks among the site's own names before it forwards.
func (s *Server) onSite(request *dns.Msg, network string) *dns.Msg {
	if s.Site == nil {
		return s.forward(request, network)
	}
	question := request.Question[0]
	addresses, yields := s.Site.lookup(strings.ToLower(question.Name))
	if addresses == nil || yields {
		if reply := s.forward(request, network); addresses == nil || reply.Rcode == dns.RcodeSuccess {
			return reply
		}
	}
	reply := new(dns.Msg).SetReply(request)
	reply.Authoritative, reply.RecursionAvailable = true, true
	for _, address := range addresses {
		if record := addressRecord(question.Name, address); record.Header().Rrtype == question.Qtype {
			reply.Answer = append(reply.Answer, record)
		}
	}
	return reply
}
