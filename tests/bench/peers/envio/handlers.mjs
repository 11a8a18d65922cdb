import { indexer } from "envio";

/**
 * @typedef {{params: {from: string, to: string, value: bigint}, block: {number: number},
 *   transaction: {hash: string}, srcAddress: string, logIndex: number}} Transfer
 */

/** @type {(call: {event: Transfer, context: {Transfer: {set: Function}}}) => Promise<void>} */
const store = async ({ event, context }) => {
  const { from, to, value } = event.params;
  const place = {
    id: `${event.block.number}-${event.logIndex}`,
    block: event.block.number,
    tx: event.transaction.hash,
    token: event.srcAddress,
  };
  context.Transfer.set({ ...place, from, to, amount: value });
};

indexer.onEvent({ contract: "Token", event: "Transfer" }, store);
