package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/semel/semel/outbox"
)

func newOutboxRunCommand() *cobra.Command {
	var f deliveryFlags
	cmd := &cobra.Command{
		Use:   "run [URL]",
		Short: "Deliver what is queued",
		Long: `Delivers what is queued for one URL, with the settings that ` + "`semel send`" + ` stored.
Credentials are not stored, so give them again. The URL is needed when several have items queued.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withOutboxJobs(cmd, firstArgument(args), func(box *outbox.Outbox, jobs []outbox.JobStatus) error {
				return f.runJobs(cmd, box, jobs, firstArgument(args))
			})
		},
	}
	f.register(cmd, "")
	return cmd
}

func (f *deliveryFlags) runJobs(cmd *cobra.Command, box *outbox.Outbox, jobs []outbox.JobStatus, rawURL string) error {
	jobs = slices.DeleteFunc(jobs, func(j outbox.JobStatus) bool { return j.Queued == 0 && (j.Alerts == 0 || f.alertURL == "") })
	if len(jobs) == 0 {
		fmt.Fprintln(cmd.OutOrStdout(), "Nothing is queued.")
		return nil
	}
	var urls, shown []string
	for _, job := range jobs {
		if job.Queued > 0 && !slices.Contains(urls, job.URL) {
			urls, shown = append(urls, job.URL), append(shown, shownURL(job.URL))
		}
	}
	if len(urls) > 1 {
		return fmt.Errorf("items are queued for several URLs, and credentials go to one alone; name it:\n  %s", strings.Join(shown, "\n  "))
	}
	target, options, err := f.options(cmp.Or(rawURL, firstArgument(urls), jobs[0].URL))
	if err != nil {
		return err
	}
	ctx, stop := untilInterrupted(cmd.Context())
	defer stop()
	var verdict sendVerdict
	for _, job := range jobs {
		if f.giveUp != "" {
			if job.GiveUp, err = positiveDuration("give-up", f.giveUp); err != nil {
				return err
			}
		}
		options := options
		if job.URL != target { // only its alerts are due
			options = outbox.Options{Alert: options.Alert}
		}
		fmt.Fprintln(cmd.OutOrStdout(), jobTitle(job.Job))
		if verdict.deliver(ctx, cmd, box, job.Job, options, outbox.Imported{}); verdict.err != nil {
			break
		}
	}
	return verdict.exit(cmd)
}
