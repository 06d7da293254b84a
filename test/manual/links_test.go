package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`^#+ (.*)`)
	namedAnchor = regexp.MustCompile(`<a (?:id|name)="([^"]+)"`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors returns a page's fragments, as GitHub makes them.
func (p page) anchors() []string {
	var anchors []string
	for _, line := range p.prose {
		if title := heading.FindStringSubmatch(line); title != nil {
			anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
		}
		for _, anchor := range namedAnchor.FindAllStringSubmatch(line, -1) {
			anchors = append(anchors, anchor[1])
		}
	}
	return anchors
}

func TestEveryRelativeLinkLeadsSomewhere(t *testing.T) {
	pages := readPages(t)
	linked := map[string]bool{}
	for _, p := range pages {
		for i, line := range p.prose {
			for _, found := range link.FindAllStringSubmatch(line, -1) {
				if strings.Contains(found[1], "://") {
					continue
				}
				file, fragment, _ := strings.Cut(found[1], "#")
				target := p.path
				if file != "" {
					target = filepath.Join(filepath.Dir(p.path), file)
					linked[target] = true
				}
				if _, err := os.Stat(target); err != nil {
					t.Errorf("%s: %s does not exist", p.place(i), file)
				} else if fragment != "" && !slices.Contains(readPage(t, target).anchors(), fragment) {
					t.Errorf("%s: no heading gives %s", p.place(i), found[1])
				}
			}
		}
	}
	for _, p := range pages {
		if !linked[p.path] && p.path != filepath.Join(root, "README.md") {
			t.Errorf("%s: no page links here", p.place(0))
		}
	}
}
