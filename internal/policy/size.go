package policy

import "fmt"

// ParseSize reads a size as a policy writes it, such as 512KiB.
func ParseSize(text string) (int64, error) {
	size, err := parseSize(text)
	if err != nil {
		return 0, fmt.Errorf("%q %w", text, err)
	}
	return size, nil
}
