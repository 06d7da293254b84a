package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/semel/semel/outbox"
)

func newOutboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "outbox",
		Short: "Inspect and deliver what `semel send` has queued",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().String("outbox", defaultOutbox, "the SQLite `file` that holds the queue")
	cmd.PersistentFlags().String("job", "", "only the job with this `name`")
	cmd.AddCommand(newOutboxListCommand(), newOutboxRunCommand(), newOutboxRedriveCommand(), newOutboxDiscardCommand())
	return cmd
}

// withOutboxJobs calls use with the jobs that --job and a URL, if given, choose. It never creates an outbox.
func withOutboxJobs(cmd *cobra.Command, rawURL string, use func(*outbox.Outbox, []outbox.JobStatus) error) (err error) {
	file, name, target := cmd.Flag("outbox"), cmd.Flag("job"), ""
	if rawURL != "" {
		if target, _, err = splitTarget(rawURL); err != nil {
			return err
		}
	}
	if _, err := os.Stat(file.Value.String()); errors.Is(err, fs.ErrNotExist) {
		if file.Changed || target != "" || name.Changed {
			return fmt.Errorf("there is no outbox at %s; `semel send` makes one", file.Value)
		}
		cmd.PrintErrf("There is no %s in this folder; --outbox names another file.\n", defaultOutbox)
		return use(nil, nil)
	}
	box, err := outbox.Open(file.Value.String())
	if err != nil {
		return err
	}
	defer box.Close()
	jobs, err := box.Jobs(cmd.Context())
	if err != nil {
		return err
	}
	jobs = slices.DeleteFunc(jobs, func(j outbox.JobStatus) bool {
		return target != "" && j.URL != target || name.Changed && j.Name != name.Value.String()
	})
	if len(jobs) == 0 && (target != "" || name.Changed) {
		return errors.New("the outbox has no such job; `semel outbox list` shows what it holds")
	}
	return use(box, jobs)
}

func firstArgument(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

// urlAndIDs reads the arguments [URL] [ID...].
func urlAndIDs(args []string) (rawURL string, ids []int64, err error) {
	if strings.Contains(firstArgument(args), "://") {
		rawURL, args = args[0], args[1:]
	}
	for _, arg := range args {
		id, err := strconv.ParseInt(arg, 10, 64)
		if err != nil {
			return "", nil, errors.New("an id is a number from the first column of `semel outbox list`")
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return rawURL, slices.Compact(ids), nil
}
