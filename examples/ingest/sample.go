package main

import (
	"database/sql"
	"net/http"
	"time"
)

// All of the sample data is synthetic.
const (
	sampleOrg    = "riverside"
	sampleSecret = "demo-secret"
)

// addSampleApps gives a new database the clients "demo" and "demo-sandbox".
func addSampleApps(tx *sql.Tx, secret string) error {
	var used bool
	if err := tx.QueryRow("SELECT EXISTS (SELECT 1 FROM resources)").Scan(&used); err != nil || used {
		return err
	}
	for id, environment := range map[string]string{"demo": "live", "demo-sandbox": "sandbox"} {
		c := &call{tx: tx, org: sampleOrg, environment: environment}
		if err := c.store("app", id, "", asJSON(object{"id": id, "name": "Sample feed", "source": "adt"}), ""); err != nil {
			return err
		}
		if err := c.store("secret", "secret_"+id, id, asJSON(object{"id": "secret_" + id}), secret); err != nil {
			return err
		}
	}
	return nil
}

// resetSandbox replaces a sandbox's events and visits with one sample visit.
func resetSandbox(c *call) (*answer, error) {
	if c.environment != "sandbox" {
		return nil, refuse(http.StatusForbidden, "Only a sandbox can be reset.")
	}
	for _, table := range []string{"events", "visits"} {
		if _, err := c.tx.Exec("DELETE FROM "+table+" WHERE org = ? AND environment = ?", c.org, c.environment); err != nil {
			return nil, err
		}
	}
	sample := change{Visit: "sample-visit", Type: "admitted", At: time.Now(), Patient: "TEST-0001", Location: "Ward 1"}
	return reply(http.StatusOK, object{"visits": 1}), c.changeVisit(sample)
}
