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
// other than the stand-in of one of secrets, or returns "".
func (r Request) ForeignCredential(secrets []*Secret) string {
	for _, name := range slices.Sorted(maps.Keys(r.header)) {
		if word := letters(name); word != "proxyauthorization" && (namesCredential(word) || strings.HasSuffix(word, "token")) &&
			slices.ContainsFunc(r.header[name], func(value string) bool { return value != "" && !isOnlyStandIn(value, secrets) }) {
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

func namesCredential(word string) bool {
	return slices.ContainsFunc([]string{
		"authorization", "auth", "cookie", "password", "secret", "credential", "signature", "apikey", "authkey", "accesskey", "subscriptionkey",
		"apitoken", "authtoken", "accesstoken", "privatetoken", "jobtoken",
	}, func(ending string) bool { return strings.HasSuffix(word, ending) })
}

// isOnlyStandIn leaves no room for a second credential beside the stand-in.
func isOnlyStandIn(value string, secrets []*Secret) bool {
	isStandIn := func(text string) bool {
		return slices.ContainsFunc(secrets, func(s *Secret) bool { return s.StandIn == text })
	}
	isName := func(text string) bool {
		return len(text) <= maxUserName || strings.Contains(text, "@") || isStandIn(text)
	}
	if login, ok := basicLogin(value); ok {
		user, password, _ := strings.Cut(login, ":")
		return isStandIn(password) && isName(user) || isStandIn(user) && isName(password)
	}
	scheme, token, _ := strings.Cut(value, " ")
	return isStandIn(value) || len(scheme) <= maxUserName && isStandIn(token)
}

// basicLogin decodes the USER:PASSWORD of a header's value.
func basicLogin(value string) (string, bool) {
	scheme, encoded, _ := strings.Cut(value, " ")
	login, err := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, " ="))
	return string(login), err == nil && strings.EqualFold(scheme, "Basic")
}
