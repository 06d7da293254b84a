package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/semel/semel/outbox"
)

func newOutboxDiscardCommand() *cobra.Command {
	var options outbox.DiscardOptions
	cmd := &cobra.Command{
		Use:   "discard [URL] [ID...]",
		Short: "Delete dead letters, or an unwanted job's items",
		Long: `Deletes for good the dead letters of a URL or a job, or those with the ids that list shows.
With --queued, it deletes queued items too. Sending the same input again skips what was discarded.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && !cmd.Flag("job").Changed {
				return errors.New("say what to discard: a URL, a --job, or ids from `semel outbox list`")
			}
			rawURL, ids, err := urlAndIDs(args)
			if err != nil {
				return err
			}
			options.IDs = ids
			return withOutboxJobs(cmd, rawURL, func(box *outbox.Outbox, jobs []outbox.JobStatus) error {
				return discardFromJobs(cmd, box, jobs, options)
			})
		},
	}
	cmd.Flags().BoolVar(&options.Queued, "queued", false, "include queued items, which are then never delivered")
	return cmd
}

func discardFromJobs(cmd *cobra.Command, box *outbox.Outbox, jobs []outbox.JobStatus, options outbox.DiscardOptions) error {
	var discarded int
	defer func() { fmt.Fprintf(cmd.OutOrStdout(), "Discarded %s.\n", counted(discarded, "item")) }()
	for _, job := range jobs {
		n, err := box.Discard(cmd.Context(), job.Job, options)
		if err != nil {
			return err
		}
		discarded += n
	}
	if missing := len(options.IDs) - discarded; missing > 0 {
		return fmt.Errorf("found nothing to discard for %s (a queued item needs --queued)", counted(missing, "id"))
	}
	return nil
}
