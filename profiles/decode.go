package profiles

import (
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// A field decodes the value of one key.
type field func(value *yaml.Node, at Origin) error

type fields map[string]field

// readEarlier is the field of extends, which loadBases decodes before every other key.
func readEarlier(*yaml.Node, Origin) error { return nil }

// each calls visit for every entry of a mapping, with the entry's origin.
func each(node *yaml.Node, at Origin, visit func(key string, value *yaml.Node, at Origin) error) error {
	if isNull(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		return wrongType(node, at, "keys with values")
	}
	firstLine := make(map[string]int, len(node.Content)/2)
	for pair := range slices.Chunk(node.Content, 2) {
		key := followAlias(pair[0])
		entry := at
		entry.Line = pair[0].Line
		if key.Kind != yaml.ScalarNode {
			return wrongType(key, entry, "a plain key")
		}
		entry.Key = strings.TrimPrefix(at.Key+"."+key.Value, ".")
		if line, repeated := firstLine[key.Value]; repeated {
			return entry.Errorf("repeated key, first written on line %d; merge the two", line)
		}
		firstLine[key.Value] = entry.Line
		if err := visit(key.Value, followAlias(pair[1]), entry); err != nil {
			return err
		}
	}
	return nil
}

func mapping(known fields) field {
	return entries(func(key string, value *yaml.Node, at Origin) error {
		if decode, ok := known[key]; ok {
			return decode(value, at)
		}
		return unknownKey(key, known, at)
	})
}

func unknownKey(key string, known fields, at Origin) error {
	names := slices.Sorted(maps.Keys(known))
	if nearest, ok := textutil.Nearest(key, names); ok {
		return at.Errorf("unknown key; did you mean %q?", nearest)
	}
	return at.Errorf("unknown key; the keys here are %s", strings.Join(names, ", "))
}

// list decodes each item of a sequence. Null is the empty list.
func list(item field) field {
	return func(node *yaml.Node, at Origin) error {
		if isNull(node) {
			return nil
		}
		if node.Kind != yaml.SequenceNode {
			return wrongType(node, at, "a list, written [a, b]")
		}
		for _, child := range node.Content {
			at.Line = child.Line
			if err := item(followAlias(child), at); err != nil {
				return err
			}
		}
		return nil
	}
}

func text(into *Text) field {
	return func(node *yaml.Node, at Origin) error {
		switch {
		case node.Kind != yaml.ScalarNode || isNull(node):
			return wrongType(node, at, "a string")
		case node.ShortTag() != "!!str":
			return wrongType(node, at, "a string (quote it if it is one)")
		case node.Value == "":
			return at.Errorf("the value is empty; fill it in or remove it")
		case strings.ContainsRune(node.Value, 0):
			return at.Errorf("%q holds a NUL character; remove it", node.Value)
		}
		*into = Text{Value: node.Value, Origin: at}
		return nil
	}
}

// location is text, except that a bare ~ is the home folder and not YAML's null.
func location(into *Text) field {
	return func(node *yaml.Node, at Origin) error {
		if isTilde(node) {
			*into = Text{Value: "~", Origin: at}
			return nil
		}
		return text(into)(node, at)
	}
}

func boolean(into *Switch) field {
	return func(node *yaml.Node, at Origin) error {
		if node.Kind != yaml.ScalarNode || node.ShortTag() != "!!bool" || node.Decode(&into.On) != nil {
			return wrongType(node, at, "true or false")
		}
		into.Set = true
		into.Origin = at
		return nil
	}
}

func texts(into *[]Text) field {
	return list(func(node *yaml.Node, at Origin) error {
		*into = append(*into, Text{})
		return text(&(*into)[len(*into)-1])(node, at)
	})
}

// amount is text, except that it takes a number too.
func amount(into *Text) field {
	return func(node *yaml.Node, at Origin) error {
		if tag := node.ShortTag(); tag == "!!int" || tag == "!!float" {
			*into = Text{Value: node.Value, Origin: at}
			return nil
		}
		return text(into)(node, at)
	}
}

func publications(into *[]Publication) field {
	return list(func(node *yaml.Node, at Origin) error {
		var port Text
		var shared Switch
		decode := amount(&port)
		if node.Kind == yaml.MappingNode {
			decode = mapping(publicationSchema(&port, &shared))
		}
		if err := decode(node, at); err != nil {
			return err
		}
		if port.Value == "" {
			return at.Errorf(`the entry names no port; write a port, or two as "8080:3000"`)
		}
		*into = append(*into, Publication{Text{port.Value, at}, shared.On})
		return nil
	})
}

// entries decodes each entry of a mapping.
func entries(visit func(key string, value *yaml.Node, at Origin) error) field {
	return func(node *yaml.Node, at Origin) error { return each(node, at, visit) }
}

func listings(into *[]Listing) field {
	return entries(func(name string, value *yaml.Node, at Origin) error {
		*into = append(*into, Listing{Name: name, Origin: at})
		return texts(&(*into)[len(*into)-1].Values)(value, at)
	})
}

// secrets lets a later entry replace an earlier one whole, so that no host is inherited by mistake.
func secrets(into *[]Secret) field {
	return entries(func(name string, value *yaml.Node, at Origin) error {
		secret := Secret{Name: name, Origin: at}
		err := mapping(secretSchema(&secret))(value, at)
		*into = append(slices.DeleteFunc(*into, func(s Secret) bool { return s.Name == name }), secret)
		return err
	})
}

func paths(into *[]Path) field {
	items := list(func(node *yaml.Node, at Origin) error {
		var path Text
		var optional, shared, final, yields Switch
		decode := location(&path)
		if node.Kind == yaml.MappingNode {
			decode = mapping(pathSchema(&path, &optional, &shared, &final, &yields))
		}
		if err := decode(node, at); err != nil {
			return err
		}
		if path.Value == "" {
			return at.Errorf("the entry names no path; write {path: PATH}")
		}
		*into = append(*into, Path{
			Path: path.Value, Optional: optional.On, Shared: shared.On, Final: final.On, Yields: yields.On, Origin: at,
		})
		return nil
	})
	return func(node *yaml.Node, at Origin) error {
		if isTilde(node) {
			return at.Errorf("a bare ~ could mean two things; write [~] for the home folder or [] for nothing")
		}
		return items(node, at)
	}
}

// pairs takes any scalar as it was written, so that 1.10 and true stay text.
func pairs(into *[]Pair) field {
	return entries(func(name string, value *yaml.Node, at Origin) error {
		if value.Kind != yaml.ScalarNode || isNull(value) {
			return wrongType(value, at, "a string")
		}
		*into = append(*into, Pair{Name: name, Value: value.Value, Origin: at})
		return nil
	})
}

func wrongType(node *yaml.Node, at Origin, want string) error {
	switch {
	case node.Kind == yaml.MappingNode:
		return at.Errorf("expected %s, found keys with values", want)
	case node.Kind == yaml.SequenceNode:
		return at.Errorf("expected %s, found a list", want)
	case isNull(node):
		return at.Errorf("expected %s, found nothing", want)
	}
	// The value is not shown: it may be a token under the wrong key.
	return at.Errorf("expected %s, found %s", want, scalarKind(node))
}

func scalarKind(node *yaml.Node) string {
	switch tag := node.ShortTag(); tag {
	case "!!str":
		return "a string"
	case "!!int", "!!float":
		return "the number " + node.Value
	case "!!bool", "!!timestamp":
		return node.Value
	default:
		return "a value tagged " + tag
	}
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

func isTilde(node *yaml.Node) bool { return isNull(node) && node.Value == "~" }
