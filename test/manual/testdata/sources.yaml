- id: admissions
  secrets: [whsec_dHdlbnR5LWZvdXIgYnl0ZXMgb2YgdGV4dA==]
  attributes: {org: north, environment: live, source: adt}
