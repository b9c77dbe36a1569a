package dns

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
)

const (
	// Port is behind port 53 of the Service kube-dns. On the host, that one may be another resolver's.
	Port = 10053

	forwardTimeout = 2 * time.Second
	maxForwards    = 256
	maxAliases     = 8
	// udpSize passes any link unfragmented.
	udpSize = 1232
)

// Server answers over UDP and TCP.
type Server struct {
	Zone Zone
	// Upstreams returns the servers to forward to, as of now.
	Upstreams func() []netip.AddrPort
	// MayForward says whether a client gets answers from outside the zone.
	MayForward func(client netip.Addr) bool

	forwards chan struct{}
}

// HostUpstreams reads the host's resolv.conf, which changes with its network. It leaves out self.
func HostUpstreams(self netip.Addr) (servers []netip.AddrPort) {
	config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil {
		return nil
	}
	for _, server := range config.Servers {
		if addr, err := netip.ParseAddr(server); err == nil && addr != self {
			servers = append(servers, netip.AddrPortFrom(addr, 53))
		}
	}
	return servers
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
		if size = min(int(offered.UDPSize()), udpSize); reply.IsEdns0() == nil {
			reply.SetEdns0(udpSize, false)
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
		return s.forward(request, network)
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
		if reply.Ns = []dns.RR{s.Zone.authority()}; !exists {
			reply.Rcode = dns.RcodeNameError
		}
	} else if alias, ok := reply.Answer[0].(*dns.CNAME); ok && question.Qtype != dns.TypeCNAME && aliases > 0 {
		// A pod's resolver does not follow an alias by itself.
		further := new(dns.Msg).SetQuestion(alias.Target, question.Qtype).SetEdns0(udpSize, false)
		reply.Answer = append(reply.Answer, s.answer(further, network, mayForward, aliases-1).Answer...)
	}
	return reply
}

func (s *Server) forward(request *dns.Msg, network string) *dns.Msg {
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
	for _, server := range s.Upstreams() {
		if reply, _, err := client.Exchange(request, server.String()); err == nil && reply.Rcode != dns.RcodeServerFailure && reply.Rcode != dns.RcodeRefused {
			return reply
		}
	}
	return failure
}
