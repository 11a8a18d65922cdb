// Packages that Node modules import and that scripts/lint does not install. What they export has the type `any`.
declare module "@eslint/js";
declare module "@socket.io/redis-adapter";
declare module "bullmq";
declare module "envio";
declare module "globals";
declare module "graphile-worker";
declare module "hono";
declare module "ioredis";
declare module "ponder";
declare module "ponder:*";
declare module "socket.io";
declare module "viem";
declare module "ws";
