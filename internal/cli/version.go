package cli

import "runtime/debug"

// version is set by a release build: -ldflags "-X github.com/semel/semel/internal/cli.version=v1.2.3".
var version string

// buildVersion falls back on the module's version, which Go records from the tag or commit that it built.
func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
