// The files that will go with the next message.
import { create } from "zustand";
import { useChat } from "./state";

const MOST_MB = 20;

export const useUploads = create<File[]>(() => []);

export const setUploads = (files: File[]) => useUploads.setState(files, true);

export function attach(added: Iterable<File>) {
  const files = [...useUploads.getState(), ...added];
  const fits = files.reduce((size, file) => size + file.size, 0) <= MOST_MB * 1e6;
  useChat.setState({
    refusal: fits ? "" : `A message can have ${MOST_MB} MB of files. Choose smaller ones.`,
  });
  if (fits) setUploads(files);
}

export const encoded = (file: File) =>
  new Promise<{ name: string; base64: string }>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, base64: `${reader.result}`.split(",").at(-1) ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} could not be read. Attach it again.`));
    reader.readAsDataURL(file);
  });
