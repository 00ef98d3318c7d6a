// Package socks speaks both sides of SOCKS5's CONNECT (RFC 1928), and of its login (RFC 1929).
package socks

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

const (
	version      = 5
	loginVersion = 1

	methodNoLogin = 0
	methodLogin   = 2
	methodNone    = 0xff

	commandConnect = 1

	addressIPv4 = 1
	addressName = 3
	addressIPv6 = 4
)

// Status is a server's answer to a request.
type Status byte

// The statuses that the gateway gives.
const (
	Succeeded   Status = 0
	NotAllowed  Status = 2
	Unreachable Status = 4
	Refused     Status = 5
	badCommand  Status = 7
	badAddress  Status = 8
)

func (s Status) Error() string { return "SOCKS status " + strconv.Itoa(int(s)) }

// Reply is the message that carries the status.
func (s Status) Reply() []byte { return []byte{version, byte(s), 0, addressIPv4, 0, 0, 0, 0, 0, 0} }

// Greet answers a client's greeting, and reports whether the client may go on to
// its request. It asks for a login unless isPassword is nil.
func Greet(client *stream.Stream, isPassword func(string) bool) bool {
	start, err := client.Take(1)
	if err != nil || start[0] != version {
		return false
	}
	method := byte(methodNoLogin)
	if isPassword != nil {
		method = methodLogin
	}
	offered, err := takeCounted(client)
	if err != nil || !slices.Contains(offered, method) {
		client.Finish([]byte{version, methodNone})
		return false
	}
	if _, err := client.Conn.Write([]byte{version, method}); err != nil {
		return false
	}
	return isPassword == nil || checkLogin(client, isPassword)
}

func checkLogin(client *stream.Stream, isPassword func(string) bool) bool {
	const accepted, rejected = 0, 1
	_, versionErr := client.Take(1)
	_, userErr := takeCounted(client)
	password, err := takeCounted(client)
	if errors.Join(versionErr, userErr, err) != nil || !isPassword(string(password)) {
		client.Finish([]byte{loginVersion, rejected})
		return false
	}
	_, err = client.Conn.Write([]byte{loginVersion, accepted})
	return err == nil
}

// ReadRequest returns HOST:PORT as the client spelled it. The error may be a Status to reply with.
func ReadRequest(client *stream.Stream) (string, error) {
	start, err := client.Take(4)
	if err != nil {
		return "", err
	}
	if start[0] != version || start[1] != commandConnect {
		return "", badCommand
	}
	return readAddress(client, start[3])
}

// Connect turns a connection to a SOCKS5 proxy into one to t. login may be nil.
func Connect(proxy *stream.Stream, t endpoint.Target, login *url.Userinfo) error {
	if err := greetProxy(proxy, login); err != nil {
		return err
	}
	if _, err := proxy.Conn.Write(appendAddress([]byte{version, commandConnect, 0}, t)); err != nil {
		return err
	}
	start, err := proxy.Take(4)
	if err != nil {
		return fmt.Errorf("the upstream proxy gave no answer: %w", err)
	}
	if status := Status(start[1]); status != Succeeded {
		return status
	}
	_, err = readAddress(proxy, start[3])
	return err
}

func greetProxy(proxy *stream.Stream, login *url.Userinfo) error {
	greeting := []byte{version, 1, methodNoLogin}
	if login != nil {
		greeting = []byte{version, 2, methodNoLogin, methodLogin}
	}
	_, sendErr := proxy.Conn.Write(greeting)
	choice, err := proxy.Take(2)
	switch {
	case cmp.Or(sendErr, err) != nil || choice[0] != version:
		return errors.New("the upstream proxy does not serve SOCKS5")
	case choice[1] == methodNoLogin:
		return nil
	case choice[1] != methodLogin || login == nil:
		return errors.New("the upstream proxy does not serve SOCKS5 without another login")
	}
	password, _ := login.Password()
	message := []byte{loginVersion}
	for _, field := range []string{login.Username(), password} {
		if len(field) > math.MaxUint8 {
			return errors.New("the upstream proxy's user name or password is longer than the 255 bytes of SOCKS5")
		}
		message = append(message, byte(len(field)))
		message = append(message, field...)
	}
	_, sendErr = proxy.Conn.Write(message)
	verdict, err := proxy.Take(2)
	if cmp.Or(sendErr, err) != nil || verdict[1] != 0 {
		return errors.New("the upstream proxy refused the login")
	}
	return nil
}

func appendAddress(message []byte, t endpoint.Target) []byte {
	switch {
	case t.IsName():
		message = append(message, addressName, byte(len(t.Name)))
		message = append(message, t.Name...)
	case t.Addr.Is4():
		message = append(message, addressIPv4)
	default:
		message = append(message, addressIPv6)
	}
	message = append(message, t.Addr.AsSlice()...) // nothing, for a name
	return binary.BigEndian.AppendUint16(message, t.Port)
}

func readAddress(from *stream.Stream, kind byte) (_ string, err error) {
	var address []byte
	switch kind {
	case addressIPv4:
		address, err = from.Take(net.IPv4len)
	case addressIPv6:
		address, err = from.Take(net.IPv6len)
	case addressName:
		address, err = takeCounted(from)
	default:
		err = badAddress
	}
	if err != nil {
		return "", err
	}
	name := string(address)
	if addr, ok := netip.AddrFromSlice(address); ok && kind != addressName {
		name = addr.String()
	}
	port, err := from.Take(2)
	if err != nil {
		return "", err
	}
	return net.JoinHostPort(name, strconv.Itoa(int(binary.BigEndian.Uint16(port)))), nil
}

// takeCounted reads a length byte and that many more.
func takeCounted(from *stream.Stream) ([]byte, error) {
	count, err := from.Take(1)
	if err != nil {
		return nil, err
	}
	return from.Take(int(count[0]))
}
