name: transfers
# Checksums and reorg history would be work that the others do not do in a backfill.
address_format: lowercase
rollback_on_reorg: false
field_selection:
  transaction_fields: [hash]
chains:
  - id: 31337
    rpc:
      url: ${ENVIO_RPC_URL}
      for: sync
    start_block: 0
    end_block: 2000
    contracts:
      - name: Token
        address: "0x00000000000000000000000000000000000000aa"
        handler: handlers.mjs
        events:
          - event: Transfer(address indexed from, address indexed to, uint256 value)
