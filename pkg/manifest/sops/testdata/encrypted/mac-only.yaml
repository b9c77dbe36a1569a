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
    password: ENC[AES256_GCM,data:BFcuINHwnQ==,iv:Us8zyVBUCEPEz8PD2kMeLpmTvYDCrvmSNhJ0i9QwVd4=,tag:F0au97TPUwyYWDzF3VCvjA==,type:str]
    pin: ENC[AES256_GCM,data:FxXK,iv:JOg/Pajm4SBkaRmJZuJEVLozOGI6wp5U0VkcVfsIiP0=,tag:v1fEPySSLQRFdiCM6dYE8Q==,type:str]
    lines: ENC[AES256_GCM,data:IdRxw6TRdu2L,iv:xAfwkrgdcbK3sCNgHNqNYFINKgNbm5TyZ2SYk8Mo4iA=,tag:wdBey75OoPrZqy1yKcdY5Q==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSA0THlaYWdEcXJXeXpwaUh3
            ckJSaTgxWGIvQ0h4VnNDYmlEL2t5d1dUczBVCmNENmVsS2RVT2hvT3BQcVYzSDBN
            ckhBZStLcGRyUitqZVJIbm1nd1FFQmMKLS0tIHZVczhNdk1MTEtEbUg4MENYenlq
            OElUTXl1U2VweUpOU3NyNWV2d0gxYU0KoizCgIDj6gfwJBgm3glZoqscbR9f7aMu
            0yhaSmp74Af+9lknTy6St8YVpAhfbBS13FB91iQYOWAEqG9izRpcGw==
            -----END AGE ENCRYPTED FILE-----
          recipient: age15gwfpd0aav0me2tm5dna96t2mca4x2339rrkk5r8q8m6e232qvpq8zjj2d
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-29T20:00:32Z"
    mac: ENC[AES256_GCM,data:SgM8ZwUkXH5W6JduFWixmiF8uLQldELnSstNLX8MQr+XxpXysOTwJpdLMafAwRqpPaLDCM5KkkhuUY1sQ1k5me5fV+yHx0LafkYNjFwdx9xhlUd2Oyulav7/VBUAw1fFHX6PgpVBuCnNbw8OcfxK81i4HWoWAU/H3urcgM77oFY=,iv:X3mwAFQPl7n4ITB3/dewTpg3dtmxxI0bWlY681Syx/c=,tag:nChuPZir9JhT/UruFp44cw==,type:str]
    mac_only_encrypted: true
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
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSA0THlaYWdEcXJXeXpwaUh3
            ckJSaTgxWGIvQ0h4VnNDYmlEL2t5d1dUczBVCmNENmVsS2RVT2hvT3BQcVYzSDBN
            ckhBZStLcGRyUitqZVJIbm1nd1FFQmMKLS0tIHZVczhNdk1MTEtEbUg4MENYenlq
            OElUTXl1U2VweUpOU3NyNWV2d0gxYU0KoizCgIDj6gfwJBgm3glZoqscbR9f7aMu
            0yhaSmp74Af+9lknTy6St8YVpAhfbBS13FB91iQYOWAEqG9izRpcGw==
            -----END AGE ENCRYPTED FILE-----
          recipient: age15gwfpd0aav0me2tm5dna96t2mca4x2339rrkk5r8q8m6e232qvpq8zjj2d
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-29T20:00:32Z"
    mac: ENC[AES256_GCM,data:SgM8ZwUkXH5W6JduFWixmiF8uLQldELnSstNLX8MQr+XxpXysOTwJpdLMafAwRqpPaLDCM5KkkhuUY1sQ1k5me5fV+yHx0LafkYNjFwdx9xhlUd2Oyulav7/VBUAw1fFHX6PgpVBuCnNbw8OcfxK81i4HWoWAU/H3urcgM77oFY=,iv:X3mwAFQPl7n4ITB3/dewTpg3dtmxxI0bWlY681Syx/c=,tag:nChuPZir9JhT/UruFp44cw==,type:str]
    mac_only_encrypted: true
    version: 3.13.1
