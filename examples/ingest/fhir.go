package main

import (
	"cmp"
	"encoding/json"
	"net/http"
	"time"
)

var encounterStages = map[string]string{
	"planned": "registered", "arrived": "registered", "triaged": "registered", "in-progress": "admitted",
	"finished": "discharged", "discharged": "discharged", "completed": "discharged",
	"cancelled": "cancelled", "entered-in-error": "cancelled",
}

// takeBundle answers with a response bundle. A transaction is refused whole if any entry is faulty.
func takeBundle(c *call) (*answer, error) {
	var bundle struct {
		ResourceType, Type string
		Entry              []struct{ Resource json.RawMessage }
	}
	if c.decode(&bundle) != nil || bundle.ResourceType != "Bundle" {
		return nil, fhirReply(http.StatusBadRequest, operationOutcome("The body must be a Bundle."))
	}
	events, responseType := make([]event, len(bundle.Entry)), "batch-response"
	if bundle.Type == "transaction" {
		responseType = "transaction-response"
	}
	for i, entry := range bundle.Entry {
		if events[i] = parseResource(entry.Resource); events[i].fault != "" && bundle.Type == "transaction" {
			return nil, fhirReply(http.StatusBadRequest, operationOutcome(events[i].fault))
		}
	}
	results, err := c.accept(events...)
	var entries []object
	for _, r := range results {
		response := object{"status": "201 Created"}
		switch r.Status {
		case "duplicate":
			response["status"] = "200 OK"
		case "error":
			response["status"], response["outcome"] = "400 Bad Request", operationOutcome(r.Detail)
		}
		entries = append(entries, object{"response": response})
	}
	response := object{"resourceType": "Bundle", "type": responseType}
	if entries != nil { // FHIR has no empty arrays
		response["entry"] = entries
	}
	return fhirReply(http.StatusOK, response), err
}

// parseResource knows a resource by its type, id and version: a new version is news, not a duplicate.
func parseResource(text json.RawMessage) event {
	var resource struct {
		ResourceType, ID string
		Meta             struct{ VersionID, LastUpdated string }
	}
	if json.Unmarshal(text, &resource) != nil || resource.ResourceType == "" || resource.ID == "" {
		return event{fault: "Each entry needs a resource with a resourceType and an id."}
	}
	version := cmp.Or(resource.Meta.VersionID, resource.Meta.LastUpdated)
	e := event{format: "fhir", id: []string{resource.ResourceType, resource.ID, version}, payload: string(text)}
	if resource.ResourceType != "Encounter" {
		return e
	}
	var encounter struct {
		Status   string
		Subject  struct{ Reference string }
		Period   struct{ Start, End string }
		Location []struct{ Location struct{ Display string } }
	}
	if json.Unmarshal(text, &encounter) != nil {
		return event{fault: "An Encounter is malformed."}
	}
	// A date without a time, which FHIR allows, ranks below every event that has one.
	at, _ := time.Parse(time.RFC3339, cmp.Or(resource.Meta.LastUpdated, encounter.Period.End, encounter.Period.Start))
	e.change = change{Visit: resource.ID, Type: cmp.Or(encounterStages[encounter.Status], "updated"), At: at, Patient: encounter.Subject.Reference}
	if n := len(encounter.Location); n > 0 {
		e.change.Location = encounter.Location[n-1].Location.Display
	}
	return e
}

func operationOutcome(detail string) object {
	return object{"resourceType": "OperationOutcome", "issue": []object{{"severity": "error", "code": "invalid", "diagnostics": detail}}}
}

func fhirReply(status int, resource object) *answer {
	a := reply(status, resource)
	a.contentType = "application/fhir+json"
	return a
}
