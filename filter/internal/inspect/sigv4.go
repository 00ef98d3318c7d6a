package inspect

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// An AWS client does not send its secret key. It signs each request with it (Signature Version 4), and inside it has
// only the placeholder. This file finds the secret whose placeholder made a signature, and signs again with its value.

const (
	sigV4 = "AWS4-HMAC-SHA256"
	// maxHashed bounds the bodies that one secret's requests keep in memory at once.
	maxHashed = 64 << 20
)

// signature is the Authorization header of a signed request.
type signature struct {
	// scope is DATE/REGION/SERVICE/aws4_request.
	keyID, scope string
	headers      []string
	digest       string
}

// parseSignature accepts the three parts in their usual order, and nothing else.
func parseSignature(authorization string) (s signature, ok bool) {
	rest, isSigned := strings.CutPrefix(authorization, sigV4+" ")
	parts := strings.Split(rest, ",")
	if !isSigned || len(parts) != 3 {
		return s, false
	}
	for i, name := range []string{"Credential=", "SignedHeaders=", "Signature="} {
		parts[i], ok = strings.CutPrefix(strings.TrimSpace(parts[i]), name)
		if !ok || strings.ContainsAny(parts[i], " \t=") {
			return s, false
		}
	}
	s.keyID, s.scope, _ = strings.Cut(parts[0], "/")
	// No field may count twice, or a small request could make a huge text to sign.
	s.headers = slices.Compact(slices.Sorted(strings.SplitSeq(strings.ToLower(parts[1]), ";")))
	s.digest = parts[2]
	return s, strings.Count(s.scope, "/") == 3 && strings.Join(s.headers, ";") == parts[1]
}

func (s signature) String() string {
	return sigV4 + " Credential=" + s.keyID + "/" + s.scope + ", SignedHeaders=" + strings.Join(s.headers, ";") +
		", Signature=" + s.digest
}

// compute returns the digest of a request under a key.
func (s signature) compute(key string, r *http.Request, form canonicalForm) string {
	var text strings.Builder
	text.WriteString(r.Method + "\n" + form.path + "\n" + form.query + "\n")
	for _, name := range s.headers {
		text.WriteString(name + ":" + canonicalValue(r, name) + "\n")
	}
	text.WriteString("\n" + strings.Join(s.headers, ";") + "\n" + form.bodyHash)
	date := r.Header.Get("X-Amz-Date")
	if date == "" {
		at, _ := http.ParseTime(r.Header.Get("Date")) // without a date, no signature matches
		date = at.UTC().Format("20060102T150405Z")
	}
	toSign := sigV4 + "\n" + date + "\n" + s.scope + "\n" + hashOf([]byte(text.String()))
	digest := []byte("AWS4" + key)
	for _, part := range append(strings.Split(s.scope, "/"), toSign) {
		mac := hmac.New(sha256.New, digest)
		mac.Write([]byte(part))
		digest = mac.Sum(nil)
	}
	return hex.EncodeToString(digest)
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// headerValues includes the fields that net/http keeps apart from the header.
func headerValues(r *http.Request, name string) []string {
	switch {
	case name == "host":
		return []string{r.Host}
	case name == "transfer-encoding":
		return r.TransferEncoding
	case name == "content-length" && r.ContentLength >= 0:
		return []string{strconv.FormatInt(r.ContentLength, 10)}
	}
	return r.Header.Values(name)
}

// signer signs one request again, in the form that its client used.
type signer struct {
	secret *Secret
	form   canonicalForm
}

// findSigner returns nil for a request that no placeholder has signed. release gives up the body's memory.
func findSigner(in *http.Request, secrets []*Secret) (_ *signer, release func(), err error) {
	release = func() {}
	given, ok := parseSignature(in.Header.Get("Authorization"))
	// A signature that leaves the host out would be good at any other.
	if !ok || !slices.Contains(given.headers, "host") {
		return nil, release, nil
	}
	bodyHashes := in.Header.Values("X-Amz-Content-Sha256")
	if len(bodyHashes) == 0 {
		var body []byte
		body, release, err = holdBody(in, secrets[0])
		if err != nil {
			return nil, release, err
		}
		bodyHashes = []string{hashOf(body), "UNSIGNED-PAYLOAD"}
	}
	for _, form := range canonicalForms(forwardedURL(in).RequestURI(), bodyHashes[:min(len(bodyHashes), 2)]) {
		for _, secret := range secrets {
			if given.compute(secret.Placeholder, in, form) == given.digest {
				return &signer{secret, form}, release, nil
			}
		}
	}
	return nil, release, nil
}

var errTooMuchToHash = errors.New("signed requests without X-Amz-Content-Sha256 may hold 64 MiB of bodies at once; " +
	"send that header, or less")

// holdBody reads a request's body, whose hash must be signed before it is sent, and puts it back.
// The memory counts against a secret, since that lasts as long as the sandbox.
func holdBody(in *http.Request, against *Secret) (body []byte, release func(), err error) {
	release = func() { against.hashed.Add(-int64(len(body))) }
	piece := make([]byte, 32<<10)
	for err == nil {
		var n int
		n, err = in.Body.Read(piece)
		body = append(body, piece[:n]...)
		held := against.hashed.Add(int64(n))
		if held > maxHashed && n > 0 {
			return body, release, errTooMuchToHash
		}
	}
	if !errors.Is(err, io.EOF) {
		return body, release, errors.New("the request's body broke off")
	}
	in.Body = io.NopCloser(bytes.NewReader(body))
	return body, release, nil
}

// sign takes a request whose other placeholders have been replaced. It returns the mask for the new signature.
func (s *signer) sign(out *http.Request) (masks, error) {
	key, _, err := s.secret.current()
	if err != nil {
		return nil, err
	}
	signed, ok := parseSignature(out.Header.Get("Authorization"))
	if !ok {
		return nil, errors.New("the secret in the place of the access key's ID is not one")
	}
	given := signed.digest
	signed.headers = slices.DeleteFunc(signed.headers, func(name string) bool {
		// The gateway drops some fields, and the next hop may frame the body in another way.
		return len(headerValues(out, name)) == 0 || name == "transfer-encoding"
	})
	signed.digest = signed.compute(key, out, s.form)
	out.Header.Set("Authorization", signed.String())
	return masks{newMask(signed.digest, given)}, nil
}

// Unsignable names the kind of an AWS signature that was made with a placeholder and cannot be made again,
// or returns "".
func (r Request) Unsignable(secrets []*Secret) string {
	hasPlaceholder := func(text string) bool {
		return slices.ContainsFunc(secrets, func(s *Secret) bool { return strings.Contains(text, s.Placeholder) })
	}
	if len(secrets) == 0 {
		return ""
	}
	for name, value := range r.parameters {
		if name == "X-Amz-Credential" && hasPlaceholder(value) {
			return "a presigned URL"
		}
	}
	switch authorization := r.header.Get("Authorization"); {
	case !strings.HasPrefix(authorization, "AWS4-") || !hasPlaceholder(authorization):
		return ""
	case !strings.HasPrefix(authorization, sigV4+" "):
		return "a SigV4A signature"
	case strings.HasPrefix(r.header.Get("X-Amz-Content-Sha256"), "STREAMING-AWS4-"):
		return "a body with a signature in each chunk"
	}
	return ""
}
