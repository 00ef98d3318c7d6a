package filter

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	dns "golang.org/x/net/dns/dnsmessage"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

const (
	dnsPort = 53
	// answerTTL is short, because an address is forgotten once many newer are in use.
	answerTTL = 30
	// maxDNSPacket is the largest size that clients offer by EDNS.
	maxDNSPacket = 4096

	standardQuery dns.OpCode = 0
)

// AnswerDNS replies to one query from the rules alone, or returns nil if the packet is no query.
// Nothing is forwarded, since a query for SECRET.attacker.example would itself carry data out.
func (g *Gateway) AnswerDNS(packet []byte) []byte {
	var parser dns.Parser
	query, err := parser.Start(packet)
	if err != nil || query.Response {
		return nil
	}
	reply := dns.Message{Header: dns.Header{
		ID: query.ID, OpCode: query.OpCode, Response: true, RecursionAvailable: true,
		RecursionDesired: query.RecursionDesired, CheckingDisabled: query.CheckingDisabled,
	}}
	// Nothing after the questions is parsed.
	questions, err := parser.AllQuestions()
	switch {
	case err != nil:
		// This includes a label with a dot in it, which could pass for two labels of an allowed name.
		g.record(invalidName(DNS, "a malformed query"))
		reply.RCode = dns.RCodeFormatError
	case query.OpCode != standardQuery || len(questions) != 1:
		reply.Questions = questions[:min(1, len(questions))]
		reply.RCode = dns.RCodeNotImplemented
	default:
		reply.Questions = questions
		reply.Answers, reply.RCode = g.recordsFor(questions[0])
	}
	packed, err := reply.Pack()
	if err != nil {
		return nil
	}
	return packed
}

// recordsFor refuses with NXDOMAIN, the one answer that no client retries.
func (g *Gateway) recordsFor(question dns.Question) ([]dns.Resource, dns.RCode) {
	asked := question.Name.String()
	name, err := endpoint.CanonicalName(asked)
	// In DNS an international name is Punycode already.
	isASCII := !strings.ContainsFunc(asked, func(r rune) bool { return r > unicode.MaxASCII })
	if err != nil || !isASCII {
		g.record(invalidName(DNS, asked))
		return nil, dns.RCodeNameError
	}
	// Programs ask for the names of addresses all the time, and mean nothing by it.
	isReverse := strings.HasSuffix(name, ".in-addr.arpa") || strings.HasSuffix(name, ".ip6.arpa")
	if question.Type == dns.TypePTR && isReverse {
		return nil, dns.RCodeNameError
	}
	rules := g.rules()
	if name != endpoint.Localhost {
		decision := rules.decideByName(DNS, endpoint.Named(name).WithPort(0))
		g.record(decision)
		if !decision.Allowed {
			return nil, dns.RCodeNameError
		}
	}
	if question.Type != dns.TypeA {
		return nil, dns.RCodeSuccess
	}
	addr, err := g.addressInside(name, rules)
	if err != nil {
		return nil, dns.RCodeServerFailure
	}
	header := dns.ResourceHeader{Name: question.Name, Class: dns.ClassINET, TTL: answerTTL}
	return []dns.Resource{{Header: header, Body: &dns.AResource{A: addr.As4()}}}, dns.RCodeSuccess
}

func (g *Gateway) addressInside(name string, rules *Rules) (netip.Addr, error) {
	if name == endpoint.Localhost {
		return endpoint.Loopback4, nil
	}
	return g.names.AddressOf(name, rules.directPortsOf(name))
}

// directPortsOf returns the ports on which a client that has looked a name up may connect to it.
func (r *Rules) directPortsOf(name string) (ports []uint16) {
	for _, each := range r.reachable() {
		if each.covers(endpoint.Named(name)) {
			ports = append(ports, each.directPorts()...)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// serveDNSStream serves DNS over TCP, where two bytes of length come before each message.
func (g *Gateway) serveDNSStream(client *stream.Stream) {
	for {
		client.SetTimeout(handshakeTimeout)
		size, err := client.Take(2)
		if err != nil {
			return
		}
		packet, err := client.Take(int(binary.BigEndian.Uint16(size)))
		if err != nil {
			return
		}
		reply := g.AnswerDNS(packet)
		if reply == nil {
			return
		}
		size = binary.BigEndian.AppendUint16(nil, uint16(len(reply)))
		if _, err := client.Conn.Write(append(size, reply...)); err != nil {
			return
		}
	}
}
