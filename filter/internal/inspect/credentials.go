package inspect

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"
)

// maxUserName is shorter than tokens are. GitHub, for one, takes a token as the user's name.
const maxUserName = 19

// ForeignCredential names a header or query parameter that holds a credential
// other than the placeholder of one of secrets, or returns "".
func (r Request) ForeignCredential(secrets []*Secret) string {
	isForeign := func(value string) bool { return value != "" && !isOnlyPlaceholder(value, secrets) }
	for _, name := range slices.Sorted(maps.Keys(r.header)) {
		if isCredentialHeader(name) && slices.ContainsFunc(r.header[name], isForeign) {
			return "the header " + name
		}
	}
	for name := range r.parameters {
		// Not every token: many an API pages by one.
		if word := letters(name); namesCredential(word) || word == "key" || word == "token" || word == "sig" {
			return "the query parameter " + word
		}
	}
	return ""
}

func isCredentialHeader(name string) bool {
	word := letters(name)
	return word != "proxyauthorization" && (namesCredential(word) || strings.HasSuffix(word, "token"))
}

func namesCredential(word string) bool {
	return slices.ContainsFunc([]string{
		"authorization", "auth", "cookie", "password", "secret", "credential", "signature",
		"apikey", "authkey", "accesskey", "subscriptionkey",
		"apitoken", "authtoken", "accesstoken", "privatetoken", "jobtoken",
	}, func(ending string) bool { return strings.HasSuffix(word, ending) })
}

// isOnlyPlaceholder leaves no room for a second credential beside the placeholder.
func isOnlyPlaceholder(value string, secrets []*Secret) bool {
	isPlaceholder := func(text string) bool {
		return slices.ContainsFunc(secrets, func(s *Secret) bool { return s.Placeholder == text })
	}
	isName := func(text string) bool {
		return len(text) <= maxUserName || strings.Contains(text, "@") || isPlaceholder(text)
	}
	if login, ok := basicLogin(value); ok {
		user, password, _ := strings.Cut(login, ":")
		return isPlaceholder(password) && isName(user) || isPlaceholder(user) && isName(password)
	}
	if signed, ok := parseSignature(value); ok {
		return isPlaceholder(signed.keyID)
	}
	scheme, token, _ := strings.Cut(value, " ")
	return isPlaceholder(value) || len(scheme) <= maxUserName && isPlaceholder(token)
}

// basicLogin decodes the USER:PASSWORD of a header's value.
func basicLogin(value string) (string, bool) {
	scheme, encoded, _ := strings.Cut(value, " ")
	login, err := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, " ="))
	return string(login), err == nil && strings.EqualFold(scheme, "Basic")
}
