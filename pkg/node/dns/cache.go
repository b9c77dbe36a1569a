package dns

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
	"k8s.io/utils/lru"
)

const (
	cachedAnswers = 512
	// These bound, in seconds, how long an answer and a denial are kept. A captive portal's lies should not outlast it by much.
	maxTTL, maxDenialTTL = 300, 30
)

// answerCache keeps upstreams' answers for as long as they allow. Its zero value is ready, and takes no memory.
type answerCache struct {
	once    sync.Once
	answers *lru.Cache
}

// cacheKey is all that an answer depends on. Another network's servers may answer differently.
type cacheKey struct {
	question                   dns.Question
	servers                    string
	edns, dnssec, noValidation bool
}

type cached struct {
	reply *dns.Msg
	at    time.Time
	ttl   uint32
}

func keyOf(request *dns.Msg, servers []netip.AddrPort) cacheKey {
	edns := request.IsEdns0()
	key := cacheKey{request.Question[0], fmt.Sprint(servers), edns != nil, edns != nil && edns.Do(), request.CheckingDisabled}
	key.question.Name = strings.ToLower(key.question.Name)
	return key
}

// request has an ID of its own. A pod that chose the ID could forge the answer, which other pods would then get.
func (k cacheKey) request() *dns.Msg {
	request := &dns.Msg{
		MsgHdr: dns.MsgHdr{Id: dns.Id(), RecursionDesired: true, CheckingDisabled: k.noValidation}, Question: []dns.Question{k.question},
	}
	if k.edns {
		request.SetEdns0(udpSize, k.dnssec)
	}
	return request
}

func (c *answerCache) lru() *lru.Cache {
	c.once.Do(func() { c.answers = lru.New(cachedAnswers) })
	return c.answers
}

// get returns a copy whose records have aged, or nil.
func (c *answerCache) get(key cacheKey) *dns.Msg {
	found, ok := c.lru().Get(key)
	if !ok {
		return nil
	}
	entry := found.(cached)
	age := uint32(time.Since(entry.at) / time.Second)
	if age >= entry.ttl {
		return nil
	}
	reply := entry.reply.Copy()
	for _, record := range slices.Concat(reply.Answer, reply.Ns, reply.Extra) {
		record.Header().Ttl -= age
	}
	return reply
}

func (c *answerCache) put(key cacheKey, reply *dns.Msg) {
	if reply.Truncated || reply.Len() > dns.DefaultMsgSize || reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError {
		return
	}
	// A denial lasts as long as its zone says (RFC 2308), and is not kept if that says nothing.
	ttl := uint32(maxTTL)
	if i := slices.IndexFunc(reply.Ns, func(r dns.RR) bool { return r.Header().Rrtype == dns.TypeSOA }); i >= 0 {
		ttl = min(maxDenialTTL, reply.Ns[i].(*dns.SOA).Minttl)
	} else if len(reply.Answer) == 0 || reply.Rcode == dns.RcodeNameError {
		return
	}
	for _, record := range slices.Concat(reply.Answer, reply.Ns, reply.Extra) {
		ttl = min(ttl, record.Header().Ttl)
	}
	c.lru().Add(key, cached{reply.Copy(), time.Now(), ttl})
}
