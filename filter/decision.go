package filter

import (
	"errors"
	"fmt"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
)

// Kind says what a Decision is about.
type Kind string

// The kinds of decision.
const (
	Connect Kind = "connect"
	DNS     Kind = "dns"
	Request Kind = "request"
	Push    Kind = "push"
	Limit   Kind = "limit"
)

// Decision is one verdict of the gateway's.
type Decision struct {
	Kind Kind
	// Target is HOST:PORT, a name for DNS, a method and a URL without its query, or a repository and a branch.
	// It may be the sandbox's own text: escape it before showing it.
	Target  string
	Allowed bool
	// Rule is the rule that decided, or why none did.
	Rule string
	// Mend is the remedy: what would allow a denied target, if anything would.
	Mend string

	// reason is the operator's own text for a refusal, which ends Rule.
	reason string
	// askedBy is the entry of network.ask by which the target, though not allowed yet, may wait for an answer.
	askedBy *rule
}

const notListed = "not in network.allow"

func addToAllow(entry string) string { return fmt.Sprintf("add %q to network.allow", entry) }

func (d Decision) allow(rule string) Decision {
	return Decision{Kind: d.Kind, Target: d.Target, Allowed: true, Rule: rule}
}

func (d Decision) deny(rule, remedy string) Decision {
	return Decision{Kind: d.Kind, Target: d.Target, Rule: rule, Mend: remedy}
}

func (d Decision) ask(by *rule) Decision {
	d = d.deny(by.String()+": it waits for an answer", addToAllow(d.Target))
	d.askedBy = by
	return d
}

// mayProceed is true of what is allowed, or may be once someone has answered.
func (d Decision) mayProceed() bool { return d.Allowed || d.askedBy != nil }

// denyBy refuses in the name of an entry of network.deny.
func (d Decision) denyBy(denial *rule) Decision {
	d = d.deny(denial.String(), fmt.Sprintf("remove %q from network.deny", denial.source.Value))
	if denial.source.Origin.Key == byRevoke {
		d.Mend = fmt.Sprintf("run `carrel grant` with --allow %s", denial.source.Value)
	}
	return d.withReason(denial.reason)
}

func (d Decision) withReason(reason string) Decision {
	if reason != "" {
		d.reason = reason
		d.Rule += ": " + reason
	}
	return d
}

// connectionTo starts a decision on a connection, which allow or deny completes.
func connectionTo(t endpoint.Target) Decision { return Decision{Kind: Connect, Target: t.String()} }

func invalidName(kind Kind, text string) Decision {
	text = withoutPassword(text)
	return Decision{Kind: kind, Target: text[:min(len(text), endpoint.MaxNameLength)], Rule: "not a valid host name"}
}

// withoutPassword makes what a client gave for a host fit for the log.
func withoutPassword(text string) string {
	if at := strings.LastIndexByte(text, '@'); at >= 0 {
		return "..." + text[at:]
	}
	// A slash in a password ends the URL's authority early, and the password's start is taken for a port.
	if name, port, _ := strings.Cut(text, ":"); !strings.Contains(port, ":") && strings.Trim(port, "0123456789") != "" {
		return name + ":..."
	}
	return text
}

func overLimit(what string, most int) Decision {
	return Decision{Kind: Limit, Target: what, Rule: fmt.Sprintf("at most %d at once", most)}
}

// refusal carries a denial, as an error, to the code that tells the client.
type refusal struct{ Decision }

func (r refusal) Error() string {
	text := fmt.Sprintf("%s (%s)", r.Target, r.Rule)
	if r.Mend != "" {
		text += "; " + r.Mend
	}
	return text
}

func isRefusal(err error) bool { return errors.As(err, new(refusal)) }

// clip bounds text of the sandbox's that goes in a Decision.
func clip(text string) string {
	const longest = 512
	return text[:min(len(text), longest)]
}
