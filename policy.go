package semel

import "github.com/semel/semel/internal/policy"

// Policy is a loaded policy file. It is immutable, and Guards may share one.
type Policy struct{ loaded *policy.Policy }

// LoadPolicy reads a policy and the files that it names. Its error lists every mistake,
// each with its file, its line and a way to mend it.
func LoadPolicy(path string) (*Policy, error) {
	return wrapPolicy(policy.Load(path))
}

// ParsePolicy is LoadPolicy for text, such as an embedded file. Paths in it are relative to the working directory.
func ParsePolicy(text []byte) (*Policy, error) {
	return wrapPolicy(policy.Parse("policy", text, "."))
}

func wrapPolicy(loaded *policy.Policy, err error) (*Policy, error) {
	if err != nil {
		return nil, err
	}
	return &Policy{loaded}, nil
}
