package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"golang.org/x/net/websocket"
)

// The verbs in this file take a route, and send $TOKEN as a bearer's.

func init() {
	verbs["ask"] = func(a []string) (string, error) { return ask(a, false) }
	verbs["ask2"] = func(a []string) (string, error) { return ask(a, true) }
	verbs["wss"] = talkSecureWebSocket
	verbs["send-tls"] = sendOverTLS
}

// ask takes a method, a URL and any NAME=VALUE headers. It prints the body as it
// comes, with STAND-IN for $TOKEN, or gives only the status of a failure.
func ask(a []string, http2 bool) (string, error) {
	transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetHTTP2(http2)
	transport.Protocols.SetUnencryptedHTTP2(http2)
	if a[0] == "proxy" {
		transport.Proxy = http.ProxyFromEnvironment
	} else {
		transport.DialContext = func(_ context.Context, _, target string) (net.Conn, error) { return open(a[0], target) }
	}
	request, err := http.NewRequest(a[1], a[2], nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
	for _, header := range a[3:] {
		if name, value, _ := strings.Cut(header, "="); name == "Host" {
			request.Host = value
		} else if name == "Trailer" {
			request.Body = io.NopCloser(strings.NewReader("body"))
			request.Trailer = http.Header{value: {"1"}}
		} else {
			request.Header.Set(name, value)
		}
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return strconv.Itoa(reply.StatusCode), nil
	} else if reply.Header.Get("Content-Type") == "text/event-stream" {
		_, err = io.Copy(os.Stdout, reply.Body)
		return "end", err
	}
	body, err := io.ReadAll(reply.Body)
	return named(string(body) + reply.Header.Get("Echo") + reply.Trailer.Get("Echo")), err
}

func named(text string) string {
	if standIn := os.Getenv("TOKEN"); standIn != "" {
		return strings.ReplaceAll(text, standIn, "STAND-IN")
	}
	return text
}

func openTLS(route, target, name string) (*tls.Conn, error) {
	conn, err := open(route, target)
	if err != nil {
		return nil, err
	}
	secured := tls.Client(conn, &tls.Config{ServerName: name})
	return secured, secured.Handshake()
}

// talkSecureWebSocket takes a URL, says a word and gives the answer.
func talkSecureWebSocket(a []string) (string, error) {
	address, err := url.Parse(a[1])
	if err != nil {
		return "", err
	}
	conn, err := openTLS(a[0], address.Host, address.Hostname())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	socket, err := websocket.NewClient(&websocket.Config{
		Location: address, Origin: address, Version: websocket.ProtocolVersionHybi13, Header: http.Header{"Authorization": {"Bearer " + os.Getenv("TOKEN")}},
	}, conn)
	word := "hello"
	if err == nil {
		err = websocket.Message.Send(socket, word)
	}
	if err == nil {
		err = websocket.Message.Receive(socket, &word)
	}
	return named(word), err
}

// sendOverTLS takes HOST:PORT, an SNI and Go-quoted bytes, and gives the status of each reply.
func sendOverTLS(a []string) (string, error) {
	text, err := strconv.Unquote(a[3])
	if err != nil {
		return "", err
	}
	conn, err := openTLS(a[0], a[1], a[2])
	if err != nil {
		return "", err
	}
	defer conn.Close()
	fmt.Fprint(conn, text)
	replies, err := io.ReadAll(conn)
	var statuses []string
	for _, reply := range strings.Split(string(replies), "HTTP/1.1 ")[1:] {
		statuses = append(statuses, reply[:3])
	}
	return strings.Join(statuses, " "), err
}
