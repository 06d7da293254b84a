//go:build unix

package forward

import "syscall"

const canPeek = true

// wouldBlock reports whether a socket is open and has nothing to read. Go's sockets never block.
func wouldBlock(fd uintptr) bool {
	var one [1]byte
	for {
		if _, _, err := syscall.Recvfrom(int(fd), one[:], syscall.MSG_PEEK); err != syscall.EINTR {
			return err == syscall.EAGAIN
		}
	}
}
