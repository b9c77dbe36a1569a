#ENC[AES256_GCM,data:O4zSQ+r2C4FlnZSGFwbxZKlAdw==,iv:pIEAY28UcUCpeoOnlKoJEbyxKlJjIiLyUwUNLs1NrQo=,tag:8HKTYGOArhzcC+2S02+tGw==,type:comment]
name: ENC[AES256_GCM,data:rgW2YpFG7eTz1tstE1A=,iv:TdL0GLJRkraCYo5fwoulNbtzJ9PwcWuuZ4TsjDsX/aI=,tag:1mNfkBOkWoIYJedypwfdzg==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBBTlFUZXQ0L085NXdTMnUy
            UFY0YnAyVEtxOENIMHJ5UG85WEZZSzNqaWpRCmZ5dFF0QlhJcTV1WWdoTkxwSlhx
            RmNEZ0crelR2WDd0eUh6czBERGdObmcKLS0tIDlkeWxIUHRFOUovdlNUOUFQN0wz
            ekduWE45R0FCa2ZiR25YS2R0a3ZrTHcKY9f9Gu3QvttonNHmQFLB/f98rB/grXit
            qWRxGfT7xZWO7NERgdGKO+bYSLgwnuDRjR/XsZ0jBp9/wYDv3Bbx5w==
            -----END AGE ENCRYPTED FILE-----
          recipient: age15gwfpd0aav0me2tm5dna96t2mca4x2339rrkk5r8q8m6e232qvpq8zjj2d
    lastmodified: "2026-12-29T20:54:44Z"
    mac: ENC[AES256_GCM,data:lovqtOJSN1b0lQY8mNg24gJKDUNAqS9jkKSXNAlytTTS5sUAjCm9SbJhHcc1DsAVTVwmD4UaO4OkV8k06eOOvslKnsslOyCsPdQ3/zS9IeYHRmpcoqg3cMxpicy3jTd+auw4OzZmwUE+O2uUl4rP2kdI8pATPYQJgR2Xi1bd42M=,iv:jnu2B6NmPJIGo3HrnHtE515eKIKCO0LEFeV5A7gRtkM=,tag:ytxnAo2SwzBhevbXJrXhJg==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
