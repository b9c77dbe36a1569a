# A comment is encrypted too.
apiVersion: v1
kind: Secret
metadata:
    name: db # So is this.
    annotations:
        empty: ""
        word: "true"
    creationTimestamp: null
immutable: false
stringData:
    password: ENC[AES256_GCM,data:wK0TtEZu4A==,iv:jOBci/+EaF7oa8jPQsj2AoXNdJBUll3UC5aRutFNhOw=,tag:WqPLVZ7v0U7AzcsstmnlSA==,type:str]
    pin: ENC[AES256_GCM,data:Nq8R,iv:cs/uXD/hsCx73qZLrEBgST5sOJvCKlneDLC8noGl9h8=,tag:YCTe/TDw1awHY7+/POdY6Q==,type:str]
    lines: ENC[AES256_GCM,data:xvUyYtYc9sjo,iv:ObgPDKfNUQVpAmkgGwlRQwQscgQRrmOkpe1Lm13hHbA=,tag:NWlt7FL4lNxPfEQ0j6C2LA==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBpNXdaOHBJZ1p6ZnU2RVQ1
            M3ZObk5XaEZFNXNpemt5emhWWEFWU0hsWFJFCldPRk44UVZ0YUxndGd5eWVlR3Zp
            alU1QUo5MnM2Mm5LT2piSmRFclZLRkUKLS0tIFpmT056M1J1S1VVUllUOEJLa1Nr
            NStiQURDc2QxNlFLMG9lcXc1NkRHencKYwjbVPIgx3vxeP16gBUIcihd5IpWsLWF
            8G78x8nCHDHXbqowhC6hHynzLMj6446WdmVfVoJaCXKI/qI2EVjHWg==
            -----END AGE ENCRYPTED FILE-----
          recipient: age15gwfpd0aav0me2tm5dna96t2mca4x2339rrkk5r8q8m6e232qvpq8zjj2d
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-29T20:00:32Z"
    mac: ENC[AES256_GCM,data:+P2kipXewDCkjN3bdAzlmpYVfZhAS68qdey+hV7EboRaF1oB+LO6jYoyee5BrjjoVU5fMni4uwMu+QQAg3GBxpjKjDtgBAcSW+sW34NOX7m7nyS7ZplVKEqXXV5Tuv+hW1/yzELy38OGLYDZqzbxK2qpgrdDOnNjVz0OMpOWFxg=,iv:k+bbeKiWh5cKWd5vsIEP8JuHQG0oV6mh2/mrM1Wy4uY=,tag:T2IOOCsqvVeBrhv3KySMFw==,type:str]
    version: 3.13.1
---
apiVersion: v1
kind: LimitRange
metadata:
    name: db
spec:
    limits:
        # A comment in a list becomes an item.
        - type: Container
          max:
            cpu: 1.5
            memory: 1000000000
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBpNXdaOHBJZ1p6ZnU2RVQ1
            M3ZObk5XaEZFNXNpemt5emhWWEFWU0hsWFJFCldPRk44UVZ0YUxndGd5eWVlR3Zp
            alU1QUo5MnM2Mm5LT2piSmRFclZLRkUKLS0tIFpmT056M1J1S1VVUllUOEJLa1Nr
            NStiQURDc2QxNlFLMG9lcXc1NkRHencKYwjbVPIgx3vxeP16gBUIcihd5IpWsLWF
            8G78x8nCHDHXbqowhC6hHynzLMj6446WdmVfVoJaCXKI/qI2EVjHWg==
            -----END AGE ENCRYPTED FILE-----
          recipient: age15gwfpd0aav0me2tm5dna96t2mca4x2339rrkk5r8q8m6e232qvpq8zjj2d
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-29T20:00:32Z"
    mac: ENC[AES256_GCM,data:+P2kipXewDCkjN3bdAzlmpYVfZhAS68qdey+hV7EboRaF1oB+LO6jYoyee5BrjjoVU5fMni4uwMu+QQAg3GBxpjKjDtgBAcSW+sW34NOX7m7nyS7ZplVKEqXXV5Tuv+hW1/yzELy38OGLYDZqzbxK2qpgrdDOnNjVz0OMpOWFxg=,iv:k+bbeKiWh5cKWd5vsIEP8JuHQG0oV6mh2/mrM1Wy4uY=,tag:T2IOOCsqvVeBrhv3KySMFw==,type:str]
    version: 3.13.1
