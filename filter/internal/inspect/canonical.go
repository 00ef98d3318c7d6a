package inspect

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

// This file writes the parts of a request as Signature Version 4 signs them.

// canonicalForm holds the parts that services and clients write in different ways.
type canonicalForm struct{ path, query, bodyHash string }

// canonicalForms returns each form in which a client may have signed a request.
func canonicalForms(target string, bodyHashes []string) (forms []canonicalForm) {
	sent, query, _ := strings.Cut(target, "?")
	clean := path.Clean(sent)
	if strings.HasSuffix(sent, "/") && clean != "/" {
		clean += "/"
	}
	// Most services clean the path and escape it a second time. S3 does neither.
	paths := []string{escapePath(clean), escapePath(sent), sent, escapePath(unescape(sent))}
	// A + may stand for a space, and older releases of curl sign the query as it is.
	queries := []string{canonicalQuery(strings.ReplaceAll(query, "+", "%20")), canonicalQuery(query), query}
	queries = slices.Compact(queries)
	for _, path := range slices.Compact(paths) {
		for _, query := range queries {
			for _, bodyHash := range bodyHashes {
				forms = append(forms, canonicalForm{path, query, bodyHash})
			}
		}
	}
	return forms
}

func canonicalQuery(query string) string {
	var pairs [][2]string
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(pair, "="); pair != "" {
			pairs = append(pairs, [2]string{escape(unescape(name)), escape(unescape(value))})
		}
	}
	slices.SortFunc(pairs, func(a, b [2]string) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) })
	written := make([]string, len(pairs))
	for i, pair := range pairs {
		written[i] = pair[0] + "=" + pair[1]
	}
	return strings.Join(written, "&")
}

func canonicalValue(r *http.Request, name string) string {
	var values []string
	for _, value := range headerValues(r, name) {
		values = append(values, strings.Join(strings.Fields(value), " "))
	}
	return strings.Join(values, ",")
}

// escape leaves only letters, digits and "-._~" as they are.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func escapePath(text string) string { return strings.ReplaceAll(escape(text), "%2F", "/") }

// unescape leaves a text with a bad escape as it is.
func unescape(text string) string {
	plain, err := url.PathUnescape(text)
	if err != nil {
		return text
	}
	return plain
}
