// Package gitpush parses the start of a request to git-receive-pack, where the client
// says which refs to move (gitprotocol-pack(5)), and writes a refusal that git shows.
//
// The parser accepts only the documented grammar. git itself accepts more, such as a
// certificate whose lines span packets, and there the two could disagree on the refs.
package gitpush

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// MaxSize bounds the commands, and the options too. It is enough for about 2,000 refs.
const MaxSize = 256 << 10

const (
	lengthSize  = 4
	flushPacket = "0000"
)

var (
	errMalformed = errors.New("its list of refs is malformed")
	errTooLong   = errors.New("its list of refs is longer than 256 KiB")
)

// Command moves one ref.
type Command struct {
	Ref     string
	Deletes bool
}

// Push is what a client asks of git-receive-pack.
type Push struct {
	// Commands is empty for the probe that git sends before a large push.
	Commands []Command
	// Options are those of git push -o.
	Options      []string
	capabilities []string
}

// Parse reads up to the end of the commands and their options, and nothing of the pack.
func Parse(body io.Reader) (*Push, error) {
	lines, err := readPackets(body)
	if err != nil {
		return nil, err
	}
	if len(lines) == 0 {
		// Nothing may follow a probe, or a lenient server might look for commands there.
		if _, err := io.ReadFull(body, make([]byte, 1)); !errors.Is(err, io.EOF) {
			return nil, errMalformed
		}
		return &Push{}, nil
	}
	for len(lines) > 0 && isShallow(lines[0]) {
		lines = lines[1:]
	}
	if len(lines) == 0 {
		return nil, errMalformed
	}
	first, capabilities, _ := strings.Cut(lines[0], "\x00")
	lines[0] = first
	if first == "push-cert" {
		lines, err = certifiedCommands(lines[1:])
		if err != nil {
			return nil, err
		}
	}
	push := &Push{capabilities: strings.Fields(capabilities)}
	for _, line := range lines {
		command, ok := parseCommand(strings.TrimSuffix(line, "\n"))
		if !ok {
			return nil, errMalformed
		}
		push.Commands = append(push.Commands, command)
	}
	// git also takes "push-options=x" for this capability.
	if strings.Contains(capabilities, "push-options") {
		push.Options, err = readPackets(body)
		if err != nil {
			return nil, err
		}
	}
	return push, nil
}

// MergingOption returns the name of an option that has a server merge the push into another branch, or "".
// The first two are GitLab's, which takes several spellings of the words before them. The last is Gerrit's.
func (p *Push) MergingOption() string {
	for _, option := range p.Options {
		name, _, _ := strings.Cut(strings.ToLower(option), "=")
		name = strings.TrimSpace(name[strings.LastIndexByte(name, '.')+1:])
		if name == "auto_merge" || name == "merge_when_pipeline_succeeds" || name == "submit" {
			return name
		}
	}
	return ""
}

// readPackets returns the payload of each pkt-line up to the first flush packet.
func readPackets(body io.Reader) (lines []string, err error) {
	for total := 0; ; {
		var digits [lengthSize]byte
		if _, err := io.ReadFull(body, digits[:]); err != nil {
			return nil, errMalformed
		}
		if string(digits[:]) == flushPacket {
			return lines, nil
		}
		length, err := strconv.ParseUint(string(digits[:]), 16, 16)
		if err != nil || length <= lengthSize {
			return nil, errMalformed
		}
		total += int(length)
		if total > MaxSize {
			return nil, errTooLong
		}
		payload := make([]byte, length-lengthSize)
		if _, err := io.ReadFull(body, payload); err != nil {
			return nil, errMalformed
		}
		lines = append(lines, string(payload))
	}
}

func isShallow(line string) bool {
	id, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "shallow ")
	return ok && isObjectID(id)
}

// certifiedCommands returns the commands of a signed push, which lie between the certificate's header and signature.
func certifiedCommands(lines []string) ([]string, error) {
	// git joins the packets, and then looks for lines. So each packet must be exactly one line.
	for _, line := range lines {
		if strings.IndexAny(line, "\n\x00") != len(line)-1 || !strings.HasSuffix(line, "\n") {
			return nil, errMalformed
		}
	}
	headerEnd := slices.Index(lines, "\n")
	signature := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "-----BEGIN ") })
	end := slices.Index(lines, "push-cert-end\n")
	if headerEnd < 1 || signature <= headerEnd+1 || end < signature || end != len(lines)-1 {
		return nil, errMalformed
	}
	// Servers differ on where the signature starts, so nothing around the commands may look like one.
	if slices.ContainsFunc(slices.Concat(lines[:headerEnd], lines[signature:]), startsWithObjectID) {
		return nil, errMalformed
	}
	return lines[headerEnd+1 : signature], nil
}

func startsWithObjectID(line string) bool {
	word, _, found := strings.Cut(line, " ")
	return found && isObjectID(strings.ToLower(word))
}

// parseCommand reads "OLD_ID NEW_ID REF".
func parseCommand(line string) (Command, bool) {
	words := strings.Split(line, " ")
	if len(words) != 3 {
		return Command{}, false
	}
	oldID, newID, ref := words[0], words[1], words[2]
	valid := isObjectID(oldID) && isObjectID(newID) && len(oldID) == len(newID) && IsRef(ref)
	return Command{Ref: ref, Deletes: strings.Trim(newID, "0") == ""}, valid
}

// isObjectID is true of a SHA-1 or a SHA-256.
func isObjectID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// IsRef reports whether name is a full ref by the rules of git-check-ref-format(1).
// Those keep "refs/heads/mine/../main" from passing for one of "refs/heads/mine/*".
func IsRef(name string) bool {
	isForbidden := func(c rune) bool { return c <= ' ' || c == 0x7f || strings.ContainsRune(`~^:?*[\`, c) }
	if !strings.HasPrefix(name, "refs/") || strings.ContainsFunc(name, isForbidden) ||
		strings.Contains(name, "..") || strings.Contains(name, "@{") || strings.HasSuffix(name, ".") {
		return false
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}
	return true
}

// ReportType is the Content-Type of a Refusal.
const ReportType = "application/x-git-receive-pack-result"

// Refusal returns a report that rejects every ref, or nil if the client asked for no report. git
// prints reasonFor beside each ref, and message after "remote:". Each must be one line of plain text.
func (p *Push) Refusal(message string, reasonFor func(Command) string) []byte {
	if !p.asksFor("report-status") && !p.asksFor("report-status-v2") {
		return nil
	}
	report := appendPacket(nil, "unpack ok\n")
	for _, command := range p.Commands {
		report = appendPacket(report, "ng "+command.Ref+" "+reasonFor(command)+"\n")
	}
	report = append(report, flushPacket...)
	if !p.asksFor("side-band-64k") {
		return report
	}
	const dataBand, messageBand = "\x01", "\x02"
	reply := appendPacket(nil, messageBand+message+"\n")
	for part := range slices.Chunk(report, maxPayload-len(dataBand)) {
		reply = appendPacket(reply, dataBand+string(part))
	}
	return append(reply, flushPacket...)
}

func (p *Push) asksFor(capability string) bool { return slices.Contains(p.capabilities, capability) }

// maxPayload is from gitprotocol-common(5).
const maxPayload = 65516

func appendPacket(to []byte, payload string) []byte {
	payload = payload[:min(len(payload), maxPayload)]
	return fmt.Appendf(to, "%04x%s", lengthSize+len(payload), payload)
}
