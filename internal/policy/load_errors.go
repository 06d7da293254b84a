package policy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/semel/semel/internal/problem"
)

var (
	overrideFields = []string{"status", "code", "detail"}
	placeholder    = regexp.MustCompile(`\{[A-Za-z][\w-]*\}`)
)

// routeCodes lists the codes that a route can send, which leaves out the admin listener's.
func routeCodes() []string {
	var codes []string
	for _, kind := range problem.Kinds {
		if kind.Code != problem.TooManyCheckpoints && kind.Code != problem.NotResolvable {
			codes = append(codes, string(kind.Code))
		}
	}
	return codes
}

// readOverrides adds a route's `errors` to those that it inherits.
func readOverrides(v value, overrides map[problem.Code]problem.Override) {
	for _, member := range v.members() {
		if codes := routeCodes(); !slices.Contains(codes, member.name) {
			member.fail("no route sends this error code; %s", suggest(member.name, codes))
		}
		f, _ := member.section(overrideFields, "{status: 409, code: CONFLICT}")
		override := problem.Override{Status: int(f["status"].integer(0, 400, 599))}
		override.Detail, _ = f["detail"].text()
		if _, ok := f["code"].text(); ok {
			override.Code, _ = f["code"].headerText()
		}
		overrides[problem.Code(member.name)] = override
	}
}

func readEnvelope(v value) problem.Envelope {
	if !v.present() {
		return nil
	}
	if !v.is(mapNode) || len(v.node.members) == 0 {
		v.fail(`must be a mapping with members, such as {error: {type: "{code}", message: "{detail}"}}`)
		return nil
	}
	envelope, _ := readJSON(v).(map[string]any)
	return envelope
}

func readJSON(v value) any {
	switch v.node.kind {
	case mapNode:
		members := v.members()
		if len(members) == 1 && members[0].is(nullNode) && members[0].node.implicit && slices.Contains(problem.Placeholders, members[0].name) {
			v.fail(`YAML reads a bare {%s} as a mapping; write "{%[1]s}" in quotes`, members[0].name)
		}
		object := map[string]any{}
		for _, member := range members {
			object[member.name] = readJSON(member)
		}
		return object
	case listNode:
		array := []any{}
		for _, item := range v.items() {
			array = append(array, readJSON(item))
		}
		return array
	case scalarNode:
		if v.node.typed != nil {
			return v.node.typed
		}
		for _, braced := range placeholder.FindAllString(variable.ReplaceAllString(v.node.written, ""), -1) {
			if name := strings.Trim(braced, "{}"); !slices.Contains(problem.Placeholders, name) {
				v.fail("%s is not a placeholder; %s", braced, suggest(name, problem.Placeholders))
			}
		}
		return v.node.text
	default:
		return nil
	}
}
