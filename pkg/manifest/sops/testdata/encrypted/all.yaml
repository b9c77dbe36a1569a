#ENC[AES256_GCM,data:C8ZDE+jCK7EWV8GszVTNYwWpsNcx96Eo0rWRWw==,iv:MqCjD7dRclu5KT10u8SkVYySoBkxqYPecQap6Xd/Kvg=,tag:d2B/BRlW3NbThxv1s/GA8g==,type:comment]
apiVersion: ENC[AES256_GCM,data:hTQ=,iv:icsh0+1DE+yFZCpe2zqsJvac1U4M/CuQHK5vAonfObw=,tag:nisEvNNM/8t7PyAjlqhx5Q==,type:str]
kind: ENC[AES256_GCM,data:D/58djN0,iv:OdbsXUieHUE3z7WFtvKeALS61L9JfUWFUCdQHIV6Fcs=,tag:bkxAwAz3ZC9Gj6cEtw+VsA==,type:str]
metadata:
    name: ENC[AES256_GCM,data:pLw=,iv:9WkBkOlqrlLYsKZPtwRV9eJFdUuiWplKb4jFtN4HqOQ=,tag:1JbBJmd42qxK3pVBaKfxGg==,type:str] #ENC[AES256_GCM,data:W0xOYGbdp7FIUTqB,iv:Ec60ebSnY+QB4wqlvMjq/IbvEiPbNcABO564KbeGdBU=,tag:TdinTNDJmuyiidc0kZdVQA==,type:comment]
    annotations:
        empty: ""
        word: ENC[AES256_GCM,data:JfUfIw==,iv:4ZP1y8KYNYLrjDXEFZDVTxf67WOMaJZM8LHXyZyOS5s=,tag:pJSDqA6qSHynvHCeeOU9Tw==,type:str]
    creationTimestamp: null
immutable: ENC[AES256_GCM,data:+uMkoS4=,iv:DtjZNjiClcbvTM+AaujxTN60pXlKLzqn51B+VAU9g3g=,tag:Eq8NoxUihZDywqgq9HhWNQ==,type:bool]
stringData:
    password: ENC[AES256_GCM,data:57SpKf/9nQ==,iv:v0W/S2WCliLuLUGGrPXR/vppT01IrHNLgWMEyHdzvKw=,tag:GxpyO02KROULqkC639dWNw==,type:str]
    pin: ENC[AES256_GCM,data:EVjz,iv:w+eqU5Nx0FlIHes5gRZmWyRVr9hJSepNzjZff83T9O4=,tag:FshvmfHscslzYkQ9qbIulQ==,type:str]
    lines: ENC[AES256_GCM,data:YUy7sQACkqQK,iv:OUPtoqARPDdGsRcFSZM1xkOWbft8AoUTSBU74mXmBfY=,tag:/Hn3LF7lxa06NmbMiKO9JA==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBnTm53eFRyQWdlQUd4VUps
            T21WK3ZTd0dseEpwNC9LTXVOSUhKTVZpczJjCndrbGx0Qkk3Q3RUd3lWbXhXQi9Y
            OGVDc1JBKzgvT05PYkdsTXAwazB3YlEKLS0tIEUyY201TzdmQ3ZYR0EyQmQwb29N
            SVlVUkVGU2pLanN3UFZzbnMwSU5UaTQKxX2gBm+j6zEtNRbOrcaxzVRD7nJwDRug
            j+IuG57SgG3X78Vk6NxoVbtBphczO2dIPDBOPMLSTUs1x8ZcdP8Ocw==
            -----END AGE ENCRYPTED FILE-----
          recipient: age13cfq2k9g92kxq94yyfaduu3778st2vf7nj6esuenerl0fxxylsvss054sp
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBBc25ZUkduK2xVMWVYZnF5
            QTd0SEJobzRXenp6bDdYTjdsYUxESXhsWURzClB1cFdTaWNxTkd1NnBOQm5hcjdx
            RERnR2Y3Y0xRdUNUWW1leWc1VFhrQmMKLS0tIHhsL1FLblRUVXgrZHNQeUJHUk95
            dGJ4TEF2TUZuVW43MGR2VnlqdUszT0EKPmU8Fm8RpwE+j+V7x3koozLLOlzzR2ls
            UbN4dNZwMhmKH7ZU62WI9bFHT/jKJaHcJAugzfn94IibHbbO5Vm9ag==
            -----END AGE ENCRYPTED FILE-----
          recipient: age15gwfpd0aav0me2tm5dna96t2mca4x2339rrkk5r8q8m6e232qvpq8zjj2d
    lastmodified: "2026-12-29T20:00:32Z"
    mac: ENC[AES256_GCM,data:l+QafSDO9WVH+bGWKIas4WmJsuOMZNDGFqrB3os8DVvP6qq1fBYMtpQfDU7INvNFqejWtUh6CxNtnAbAF45kaZqpSabgjG4Jjaq20muhm1zwLP+NIR9ZutzgLaSFOklJoBTbIjee25273hy4M4Z6zuk0mES4HaTu7eY7EtTneAw=,iv:RNe5FHLffFxxdpdi5k4VXT8ko97QJFVN9cRN7Yr4CGo=,tag:FoB369GNGTa3EZXMnJc8Cw==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
---
apiVersion: ENC[AES256_GCM,data:Mzk=,iv:I5DuRegJyZW6AX8Azk/M7Y0VD6DNCu6Os+WXElrsA88=,tag:YkvzZ36ChcevUgA9BwS5Wg==,type:str]
kind: ENC[AES256_GCM,data:Y7cBNomz53HD/A==,iv:gFm/Uh1HTvxS06cPLCeDYQVAIDTiNW4gAvM9QxH3t4w=,tag:vM0ysB4V76EjJf/Q/dpBew==,type:str]
metadata:
    name: ENC[AES256_GCM,data:/fk=,iv:38QnQ5Ng8dJUIg+JOJcrCS6uCPjE8Tqc7bKk9f24XxE=,tag:6MbQfaOsc1F3olOb5YUw8A==,type:str]
spec:
    limits:
        - ENC[AES256_GCM,data:QEuV7g5Ajp8gKIvfnX421onrsSn+VM2aoIjauEcm5PjbeJgNYQ==,iv:GHB4jkEweCnyvjK0lprd8pp6CY7Ni3wcvjIjHWQtVJ4=,tag:gOmBN0i4obz5039yZRgsvg==,type:comment]
        - type: ENC[AES256_GCM,data:QW1soD9ovnho,iv:dJMn2TA+LRRrLKc4oLVlPaEvPME3XSumGVuAaOtiklU=,tag:pcrVTV2UNBd7RbFhXL0XCg==,type:str]
          max:
            cpu: ENC[AES256_GCM,data:sO23,iv:QXaO3zpKgufRItK0pvxkBm8yed+9zvWBdgr3z3steKE=,tag:MdCCqzYvlNSud9Ddo+OAxw==,type:float]
            memory: ENC[AES256_GCM,data:IIkdEgmMxs0S8g==,iv:dYzsmV7RKZ5uLf1ccii3Rgo7eeCSdMDWitd6OZiyTKU=,tag:xd8Sldc9aMll3AiR5sH+Tg==,type:int]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBnTm53eFRyQWdlQUd4VUps
            T21WK3ZTd0dseEpwNC9LTXVOSUhKTVZpczJjCndrbGx0Qkk3Q3RUd3lWbXhXQi9Y
            OGVDc1JBKzgvT05PYkdsTXAwazB3YlEKLS0tIEUyY201TzdmQ3ZYR0EyQmQwb29N
            SVlVUkVGU2pLanN3UFZzbnMwSU5UaTQKxX2gBm+j6zEtNRbOrcaxzVRD7nJwDRug
            j+IuG57SgG3X78Vk6NxoVbtBphczO2dIPDBOPMLSTUs1x8ZcdP8Ocw==
            -----END AGE ENCRYPTED FILE-----
          recipient: age13cfq2k9g92kxq94yyfaduu3778st2vf7nj6esuenerl0fxxylsvss054sp
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBBc25ZUkduK2xVMWVYZnF5
            QTd0SEJobzRXenp6bDdYTjdsYUxESXhsWURzClB1cFdTaWNxTkd1NnBOQm5hcjdx
            RERnR2Y3Y0xRdUNUWW1leWc1VFhrQmMKLS0tIHhsL1FLblRUVXgrZHNQeUJHUk95
            dGJ4TEF2TUZuVW43MGR2VnlqdUszT0EKPmU8Fm8RpwE+j+V7x3koozLLOlzzR2ls
            UbN4dNZwMhmKH7ZU62WI9bFHT/jKJaHcJAugzfn94IibHbbO5Vm9ag==
            -----END AGE ENCRYPTED FILE-----
          recipient: age15gwfpd0aav0me2tm5dna96t2mca4x2339rrkk5r8q8m6e232qvpq8zjj2d
    lastmodified: "2026-12-29T20:00:32Z"
    mac: ENC[AES256_GCM,data:l+QafSDO9WVH+bGWKIas4WmJsuOMZNDGFqrB3os8DVvP6qq1fBYMtpQfDU7INvNFqejWtUh6CxNtnAbAF45kaZqpSabgjG4Jjaq20muhm1zwLP+NIR9ZutzgLaSFOklJoBTbIjee25273hy4M4Z6zuk0mES4HaTu7eY7EtTneAw=,iv:RNe5FHLffFxxdpdi5k4VXT8ko97QJFVN9cRN7Yr4CGo=,tag:FoB369GNGTa3EZXMnJc8Cw==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
