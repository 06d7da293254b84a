package semel

import (
	"net/http"

	"github.com/semel/semel/internal/problem"
)

// Problem is one of Semel's refusals, after the route's `errors` have been applied.
type Problem struct {
	Status    int
	Code      string
	Title     string
	Detail    string
	Action    string // wait, refresh_token, resign, fix or inspect
	Retryable bool
	// ViolatedPolicies names the limits that refused, if any did.
	ViolatedPolicies []string
	// Operation is the id to give an operator, if the outcome is in doubt.
	Operation string
}

func problemWriter(write func(http.ResponseWriter, *http.Request, Problem)) func(http.ResponseWriter, *http.Request, *problem.Problem) {
	if write == nil {
		return nil
	}
	return func(w http.ResponseWriter, r *http.Request, p *problem.Problem) {
		write(w, r, Problem{
			Status: p.Status, Code: string(p.Code), Title: p.Title, Detail: p.Detail,
			Action: string(p.Action), Retryable: p.Action.Retryable(), ViolatedPolicies: p.Violated, Operation: p.Operation,
		})
	}
}
