package filter

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

const (
	dnsPort = 53
	// answerTTL is short, because an address is forgotten once many newer are in use.
	answerTTL = 30
)

// AnswerDNS replies to one query from the rules alone, or returns nil if the packet is no query.
// Nothing is forwarded, since a query for SECRET.attacker.example would itself carry data out.
func (g *Gateway) AnswerDNS(packet []byte) []byte {
	var query, reply dns.Msg
	if err := query.Unpack(packet); err != nil || query.Response {
		return nil
	}
	reply.SetReply(&query)
	reply.RecursionAvailable = true
	reply.Compress = true
	if query.Opcode != dns.OpcodeQuery || len(query.Question) != 1 {
		reply.Rcode = dns.RcodeNotImplemented
	} else {
		reply.Answer, reply.Rcode = g.recordsFor(query.Question[0])
	}
	packed, err := reply.Pack()
	if err != nil {
		return nil
	}
	return packed
}

// recordsFor refuses with NXDOMAIN, the one answer that no client retries.
func (g *Gateway) recordsFor(question dns.Question) (records []dns.RR, rcode int) {
	name, err := endpoint.CanonicalName(question.Name)
	if err != nil {
		g.record(invalidName(DNS, question.Name))
		return nil, dns.RcodeNameError
	}
	// Programs ask for the names of addresses all the time, and mean nothing by it.
	isReverse := strings.HasSuffix(name, ".in-addr.arpa") || strings.HasSuffix(name, ".ip6.arpa")
	if question.Qtype == dns.TypePTR && isReverse {
		return nil, dns.RcodeNameError
	}
	rules := g.rules()
	if name != endpoint.Localhost {
		decision := rules.decideByName(DNS, endpoint.Named(name).WithPort(0))
		g.record(decision)
		if !decision.Allowed {
			return nil, dns.RcodeNameError
		}
	}
	if question.Qtype != dns.TypeA {
		return nil, dns.RcodeSuccess
	}
	addr, err := g.addressInside(name, rules)
	if err != nil {
		return nil, dns.RcodeServerFailure
	}
	header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: answerTTL}
	return []dns.RR{&dns.A{Hdr: header, A: addr.AsSlice()}}, dns.RcodeSuccess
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
