package filter

import (
	"testing"

	"github.com/miekg/dns"
)

func TestEachQueryIsAnsweredAndRecorded(t *testing.T) {
	const invalid = "not a valid host name"
	for _, c := range []struct {
		name    string
		rcode   int
		answers int
		target  string
		isValid bool
	}{
		{"OK.test.", dns.RcodeSuccess, 1, "ok.test", true},
		{"no.test.", dns.RcodeNameError, 0, "no.test", true},
		{`ok\.test.`, dns.RcodeFormatError, 0, "a malformed query", false},
		// IDNA would map the full-width o to an ordinary one.
		{"\uff4fk.test.", dns.RcodeNameError, 0, "\uff4fk.test.", false},
	} {
		g := fakeGateway(t, nil)
		var decisions []Decision
		g.record = func(d Decision) { decisions = append(decisions, d) }
		query := new(dns.Msg).SetQuestion(c.name, dns.TypeA).SetEdns0(1232, false)
		packet, err := query.Pack()
		if err != nil {
			t.Fatal(err)
		}
		var reply dns.Msg
		err = reply.Unpack(g.AnswerDNS(packet))
		if err != nil || reply.Id != query.Id || reply.Rcode != c.rcode || len(reply.Answer) != c.answers {
			t.Errorf("%s: the reply is %v, %v", c.name, &reply, err)
		}
		if len(decisions) != 1 || decisions[0].Target != c.target || (decisions[0].Rule != invalid) != c.isValid {
			t.Errorf("%s: recorded %+v", c.name, decisions)
		}
	}
}
