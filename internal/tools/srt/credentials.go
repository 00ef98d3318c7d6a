package srt

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/carrel-sandbox/carrel/profiles"
)

// credential is an entry of credentials.envVars or credentials.files.
type credential struct {
	variable, file, mode profiles.Text
	extract, decode      profiles.Text
	hosts                []profiles.Text
	origin               profiles.Origin
}

func (t *translation) credentialKeys() keys {
	return keys{
		"envVars":  list(t.credential("name")),
		"files":    list(t.credential("path")),
		"awsPairs": list(t.awsPair),
		"sigv4":    t.ignored("a request that cannot be signed again is always refused"),
		"allowPlaintextInject": func(n node) error {
			if !n.isOff() {
				t.warn(n.at, "carrel sends a secret only over TLS, so plain HTTP carries the placeholder")
			}
			return nil
		},
	}
}

// awsPair needs no counterpart, since the gateway tells from a signature which secret made it.
func (t *translation) awsPair(n node) error {
	variable := add(&t.awsKeys)
	err := strict(keys{"accessKeyIdVar": variable, "secretAccessKeyVar": variable, "sessionTokenVar": variable})(n)
	if err == nil && (!n.has("accessKeyIdVar") || !n.has("secretAccessKeyVar")) {
		return n.at.Errorf(`write {"accessKeyIdVar": NAME, "secretAccessKeyVar": NAME}`)
	}
	return err
}

func (t *translation) credential(subjectKey string) decoder {
	return func(n node) error {
		c := credential{origin: n.at}
		subject := &c.variable
		if subjectKey == "path" {
			subject = &c.file
		}
		err := t.object(keys{
			subjectKey:         set(subject),
			"mode":             oneOf(&c.mode, "deny", "mask"),
			"injectHosts":      list(add(&c.hosts)),
			"extract":          set(&c.extract),
			"decode":           set(&c.decode),
			"maskClaims":       list(set(&c.decode)),
			"maskDuplicates":   t.ignored("every copy of a value is masked"),
			"onExtractNoMatch": t.ignored("a pattern that finds nothing stops the run"),
		})(n)
		switch {
		case err != nil:
			return err
		case subject.Value == "" || c.mode.Value == "":
			return n.at.Errorf(`write {"%s": ..., "mode": "deny"}, or "mask"`, subjectKey)
		case n.has("injectHosts") && len(c.hosts) == 0 && c.mode.Value == "mask":
			return n.at.Errorf(`injectHosts is empty; list the hosts that it is for, or write "mode": "deny"`)
		case strings.ContainsFunc(c.variable.Value, func(r rune) bool { return r != '_' && !isAlphanumeric(r) }):
			return c.variable.Origin.Errorf("a variable's name is letters, digits and underscores")
		}
		t.credentials = append(t.credentials, c)
		return nil
	}
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

func (t *translation) hide(path profiles.Text) error {
	return t.addPath(&t.profile.Filesystem.DenyRead, profiles.Path{Yields: true}, path)
}

// dropUnsetCredentials denies those that are not there to be masked.
func (t *translation) dropUnsetCredentials() {
	for i, c := range t.credentials {
		path, _ := profiles.Text{Value: withoutExpansion(c.file.Value)}.Expand(t.caller.Getenv)
		info, err := os.Stat(t.absolute(path))
		hasFile := err == nil && info.Mode().IsRegular() && info.Size() > 0
		if !hasFile && t.caller.Getenv(c.variable.Value) == "" {
			t.credentials[i].mode.Value = "deny"
		}
	}
}

func (t *translation) finishCredentials() error {
	if len(t.credentials)+len(t.inspection.excluded) > maxEntries {
		return fmt.Errorf("there are more than %d credentials and excludeDomains; use fewer, wider ones", maxEntries)
	}
	isListed := map[string]bool{}
	for _, c := range t.credentials {
		isListed[c.variable.Value] = true
	}
	// Otherwise the command would get the real key, where the settings' author means it to be masked.
	for _, name := range t.awsKeys {
		if !isListed[name.Value] {
			return name.Origin.Errorf(`add {"name": %q, "mode": "mask"} to credentials.envVars`, name.Value)
		}
	}
	for _, c := range t.credentials {
		if err := t.finishCredential(c); err != nil {
			return err
		}
	}
	return nil
}

// finishCredential masks a credential, or denies it if it is to go to no host.
func (t *translation) finishCredential(c credential) (err error) {
	if c.mode.Value == "mask" && len(c.hosts) == 0 {
		c.hosts, err = t.inspectedHosts(c)
		if err != nil {
			return err
		}
	}
	switch {
	case c.mode.Value == "mask" && len(c.hosts) > 0:
		return t.mask(c)
	case c.file.Value != "":
		return t.hide(c.file)
	}
	t.profile.Env.Deny = append(t.profile.Env.Deny, c.variable)
	return nil
}

// inspectedHosts returns the hosts of a credential that names none: all that are allowed and not excluded.
func (t *translation) inspectedHosts(c credential) (hosts []profiles.Text, err error) {
	for _, host := range t.network.allowed {
		if host.Value == "*" {
			return nil, c.origin.Errorf(`with "*" allowed, any host could be sent the secret; ` +
				`list its own under injectHosts`)
		}
		coversHost := func(excluded profiles.Text) bool { return covers(excluded.Value, host.Value) }
		if !slices.ContainsFunc(t.inspection.excluded, coversHost) {
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}

func (t *translation) mask(c credential) error {
	if c.decode.Value != "" {
		return c.decode.Origin.Errorf("carrel cannot honour this, because a placeholder is no JWT; " +
			"remove it, and the whole value is masked")
	}
	secret := profiles.Secret{Name: c.variable.Value, FromEnv: c.variable, Extract: c.extract, Origin: c.origin}
	if c.file.Value != "" {
		secret.Name = "MASKED_FILE_" + strconv.Itoa(len(t.profile.Secrets)+1)
		secret.FromFile = profiles.Text{Value: withoutExpansion(c.file.Value), Origin: c.file.Origin}
		secret.MaskFile = profiles.Switch{Set: true, On: true, Origin: c.mode.Origin}
	}
	for _, host := range c.hosts {
		for _, excluded := range t.inspection.excluded {
			if covers(host.Value, excluded.Value) || covers(excluded.Value, host.Value) {
				return excluded.Origin.Errorf("carrel cannot honour this, because it inspects all of a secret's "+
					"hosts, and %s is one; list others under injectHosts", host.Value)
			}
		}
		secret.Hosts = append(secret.Hosts, expandLocalhost(host)...)
	}
	sameName := func(s profiles.Secret) bool { return s.Name == secret.Name }
	t.profile.Secrets = slices.DeleteFunc(t.profile.Secrets, sameName)
	t.profile.Secrets = append(t.profile.Secrets, secret)
	return nil
}
