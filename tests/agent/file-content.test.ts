import { expect, it } from "vitest";
import { contentOf } from "../../dist/agent/file-content.js";

const CSV = "name,city\r\nJosé,München is where the team works\r\n";
const utf16 = Buffer.from(`\uFEFF${CSV}`, "utf16le");

it.each([
  ["UTF-8 with a BOM", Buffer.from(`\uFEFF${CSV}`), { text: CSV }],
  ["UTF-16, as PowerShell saves it", utf16, { text: CSV }],
  ["big-endian UTF-16", Buffer.from(utf16).swap16(), { text: CSV }],
  ["Excel's CSV", Buffer.from(CSV, "latin1"), { text: CSV, guessed: "windows-1252" }],
  ["a log with a gap", Buffer.from("up\n\0\0\0up\n"), { text: "up\n⟨U+0000⟩up\n" }],
  ["nothing from UTF-16 with no mark", Buffer.from("id,name\n", "utf16le"), undefined],
  ["a JPEG of any name", Buffer.from("ffd8ffe000104a464946", "hex"), { mediaType: "image/jpeg" }],
  ["a WebP image", Buffer.from("RIFF\0\0\0\0WEBPVP8 "), { mediaType: "image/webp" }],
  ["nothing from a zip file", Buffer.from("504b03041400000008009ff3", "hex"), undefined],
])("reads %s", async (_kind, bytes, content) => {
  expect(await contentOf(bytes)).toEqual(content);
});
