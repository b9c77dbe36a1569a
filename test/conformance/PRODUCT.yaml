vendor: The lite authors
name: lite
version: "%s"
type: distribution
description: Kubernetes for small machines, in one static binary.
website_url: https://github.com/lite/lite
repo_url: https://github.com/lite/lite
documentation_url: https://github.com/lite/lite/tree/main/docs
# Whoever submits the results fills this in.
contact_email_address: ""
