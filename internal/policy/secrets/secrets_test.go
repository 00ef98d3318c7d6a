package secrets

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/internal/policy/environ"
	"github.com/carrel-sandbox/carrel/profiles"
)

func inVariable(name, variable, text, extract string) Source {
	secret := profiles.Secret{Name: name, FromEnv: profiles.Text{Value: variable}, Extract: profiles.Text{Value: extract}}
	return Source{Secret: secret, Variable: text}
}

func TestValue(t *testing.T) {
	for _, c := range []struct{ text, extract, value, failure string }{
		{text: "\ufeff token\r\n", value: "token"},
		{text: " \n", failure: "has no value"},
		{text: "one\ntwo", failure: "several lines"},
		{text: strings.Repeat("x", maxSize+1), failure: "more than 16 KiB"},
		{text: "a=t b=t", extract: `=(\w+)`, value: "t"},
		{text: "a=t b=u", extract: `=(\w+)`, failure: "several different values"},
		{text: "t", extract: `=(\w+)`, failure: "finds nothing"},
		{text: "t", extract: `t`, failure: "no group"},
	} {
		value, err := Sources{inVariable("KEY", "FROM", c.text, c.extract)}.Value("KEY", nil)
		if value != c.value || (err != nil) != (c.failure != "") || !strings.Contains(fmt.Sprint(err), c.failure) {
			t.Errorf("%.20q with %q gave %q, %v", c.text, c.extract, value, err)
		}
	}
}

func TestNoVariableKeepsAValue(t *testing.T) {
	const url = "db://user:short-one@host/short-one-longer"
	masker := Masker{
		Sources: Sources{
			inVariable("URL", "SOURCE", url, `:([\w-]+)@`),
			inVariable("LONG", "OTHER", "short-one-longer", ""),
			inVariable("PIN", "DIGITS", "12", ""),
		},
		Placeholders: map[string]string{"URL": "<url>", "LONG": "<long>", "PIN": "<pin>"},
	}
	env := environ.Selection{
		Inherited: environ.Environment{"SOURCE": {Value: url}, "DIGITS": {Value: "12"}, "PORT": {Value: "3128"}},
		Set:       map[string]string{"COPY": "x short-one"},
	}
	masker.MaskVariables(env, []profiles.Text{{Value: "DIGITS"}})
	want := []string{
		"COPY=x <url>", "DIGITS=<pin>", "LONG=<long>", "PIN=<pin>", "PORT=3128", "URL=db://user:<url>@host/<long>",
	}
	if got := env.With(nil).List(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
