//go:build !unix

package postgres

import "net"

const canPeek = false

func hungUp(net.Conn) bool { return false }
