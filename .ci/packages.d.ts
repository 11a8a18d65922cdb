// Packages that Node modules import and that scripts/lint does not install. What they export has the type `any`.
declare module "@eslint/js";
declare module "@nats-io/*";
declare module "bullmq";
declare module "globals";
declare module "graphile-worker";
declare module "ioredis";
declare module "nats";
declare module "pg";
declare module "ponder";
declare module "ponder:*";
declare module "viem";
declare module "ws";
