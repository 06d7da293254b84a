package cli

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/policy"
)

func newKeygenCommand() *cobra.Command {
	var id string
	var attributes, allowIPs []string
	cmd := &cobra.Command{
		Use:   "keygen",
		Short: "Make an API key and its entry for a keys file",
		Long: `Keygen prints a new key of 256 random bits, and the entry that lets it in.
The entry holds only the key's SHA-256, so the key cannot be shown again.`,
		Example:           "  semel keygen --id crm --attribute workspace=north --allow-ip 192.0.2.0/24",
		Args:              namedArgs(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			secret := make([]byte, 32)
			_, _ = rand.Read(secret) // never fails
			key := "semel_" + base64.RawURLEncoding.EncodeToString(secret)
			if id == "" {
				id = "key-" + strings.ToLower(rand.Text()[:8])
			}
			entry, err := keyEntry(id, key, attributes, allowIPs)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Give this key to the caller. It is not shown again:\n\n%s\n\nAdd this entry to the keys file:\n\n%s", key, entry)
			return err
		},
	}
	cmd.Flags().StringVar(&id, "id", "", "the caller's id (default a random one)")
	cmd.Flags().StringArrayVar(&attributes, "attribute", nil, "an attribute of the caller, as `NAME=VALUE`; repeat for more")
	cmd.Flags().StringSliceVar(&allowIPs, "allow-ip", nil, "an address or `CIDR` range that the key may be used from; repeat for more")
	return cmd
}

// keyEntry writes an entry, and has the loader read it back so that both hold it to the same rules.
func keyEntry(id, key string, attributes, allowIPs []string) (string, error) {
	entry := fmt.Sprintf("- id: %s\n  sha256: %x\n", yamlText(id), sha256.Sum256([]byte(key)))
	var pairs, networks []string
	for _, attribute := range attributes {
		name, value, ok := strings.Cut(attribute, "=")
		if !ok {
			return "", fmt.Errorf("--attribute %q has no value; write NAME=VALUE", attribute)
		}
		pairs = append(pairs, yamlText(name)+": "+yamlText(value))
	}
	for _, network := range allowIPs {
		networks = append(networks, yamlText(network))
	}
	if len(pairs) > 0 {
		entry += "  attributes: {" + strings.Join(pairs, ", ") + "}\n"
	}
	if len(networks) > 0 {
		entry += "  allow_ips: [" + strings.Join(networks, ", ") + "]\n"
	}
	_, err := policy.ParseKeys("", []byte(entry))
	if mistakes, ok := errors.AsType[policy.Mistakes](err); ok {
		return "", fmt.Errorf("%s: %s", strings.TrimPrefix(mistakes[0].Field, "[0]."), mistakes[0].Message)
	}
	return entry, err
}

var plainYAML = regexp.MustCompile(`^\w[\w./-]*$`)

func yamlText(text string) string {
	if plainYAML.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "${", "$${"))
}
