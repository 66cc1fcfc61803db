import { setFlagsFromString } from "node:v8";

// Optimising PGlite's WebAssembly takes seconds, which a test's few queries never win back.
setFlagsFromString("--liftoff-only");
setFlagsFromString("--no-wasm-tier-up");
setFlagsFromString("--no-wasm-dynamic-tiering");
