/** This module is two folders deep both in `dist` and in the joined executable. Deeper ones are not. */
export const PACKAGE_ROOT = new URL("../../", import.meta.url);
