package policy

import (
	"regexp"
	"strings"
)

// Some characters are hidden from the YAML parser behind Unicode noncharacters, and restored in every scalar:
//
//   - A colon within a value. The parser takes it for a key's in {origins: [http://localhost:3000]}, which is valid YAML.
//   - The braces of ${NAME} and /{name}. Inside [...] and {...} YAML wants quotes around them, which nobody expects.
const (
	maskedColon = "\uFDD0"
	maskedOpen  = "\uFDD1"
	maskedClose = "\uFDD2"
)

var (
	innerColons = regexp.MustCompile(`["']?:+[^\s:,\[\]{}]`)
	innerBraces = regexp.MustCompile(`([$/=])\{([\w-]+)\}`)
	blankLine   = regexp.MustCompile(`(?m)^[ \t]+$`) // the parser refuses a tab even there
	unmask      = strings.NewReplacer(maskedColon, ":", maskedOpen, "{", maskedClose, "}").Replace
)

func mask(source string) string {
	source = innerColons.ReplaceAllStringFunc(blankLine.ReplaceAllString(source, ""), func(match string) string {
		if match[0] != ':' {
			return match // as in JSON, a quoted key needs no space after its colon
		}
		return strings.ReplaceAll(match, ":", maskedColon)
	})
	return innerBraces.ReplaceAllString(source, "${1}"+maskedOpen+"${2}"+maskedClose)
}
