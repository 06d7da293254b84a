- id: crm
  sha256: bd54ef7ff6d242723914c3a8000f9a69ef00684d4e3b5a3ac8382c79e62b7f44
  attributes: {org: north, workspace: north, plan: pro}
