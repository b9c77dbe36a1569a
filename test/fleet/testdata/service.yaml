apiVersion: v1
kind: Service
metadata:
    name: hidden
spec:
    type: ExternalName
    externalName: ENC[AES256_GCM,data:XanCIpieSCqT,iv:G7ftV7pPb8PeyQiksosS9oR4XUDA4ibvE4c44EjFwdk=,tag:VEoSis2Bx/SRjfIWZOK8zA==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBkWndoOXNnOVhyTmd5R0V0
            RmFReTliaTlxUHlJNkc1ZjdJWVdPbS8wYVRrClRyblNWOTNEV1F3NG1DTkk3WUIv
            QWtxODBxOEFIVThEVWp2L1lOUzc5LzAKLS0tIHBlWEtJWUZKRzE2OGJWK2hpYU5W
            SEN2RjdGSFJmSCt4MjJEbWNjQlRpRkkK3lK5tEytj+cNJ7j8ygxusvfWjrSsjeD5
            51d0h0P44yiTQTMtH4zqHJJQrQkMUqJId52pWZVhMzcgj44atuWmrA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age15gwfpd0aav0me2tm5dna96t2mca4x2339rrkk5r8q8m6e232qvpq8zjj2d
    encrypted_regex: ^externalName$
    lastmodified: "2026-12-29T20:58:24Z"
    mac: ENC[AES256_GCM,data:voZLTZHizXL/gQKIWHUZORNg7+6okqDe+2hToxJoobjVE7ZFhNhxJcQKNNCDpIw2fPQd90+EtV8LawbQLzSWkFxecuJdL4zhFs+O+7BdlLpvaA1Sz384fYV6mYiIovS6FpTBgmJ/NdDN7p6ZX+XTb5mJ3lYrtobSJlyqbxRe7+g=,iv:aUwEyMXoh/EZrxFfE6WjiTWPxw8yyNbdat4J5lCjB64=,tag:dDk8WM5X+k5sDAmrXHxGWg==,type:str]
    version: 3.13.1
