//go:build !unix

package forward

// Without a way to look at an idle socket the lean path is unsafe, so the standard one takes everything.
const canPeek = false

func wouldBlock(uintptr) bool { return false }
